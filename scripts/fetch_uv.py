"""Install uv as FOLDER/bin/uv, with whichever of pip and venv this Python has."""

import subprocess
import sys
from importlib.util import find_spec

REQUIREMENT = "uv==0.14.*"

folder = sys.argv[1]
if find_spec("pip"):
    install = [sys.executable, "-m", "pip", "install", "--target", folder]
elif find_spec("ensurepip"):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    install = [f"{folder}/bin/pip", "install"]
else:
    sys.exit(
        "This Python has neither pip nor venv. Install one (Debian: python3-venv), or put uv on the PATH."
    )
subprocess.run([*install, "--quiet", REQUIREMENT], check=True)
