"""What the server's processes have in common: their log, and ending together."""

import ctypes
import logging
import multiprocessing
import os
import signal
import sys

_PR_SET_PDEATHSIG = 1


def follow_parent() -> None:
    """Die when the server dies, even inside native code, and leave it to the server to say when."""
    # Ctrl-C and service managers signal the whole group, which would look like a crashed job.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    parent = multiprocessing.parent_process()
    if parent and parent.pid != os.getppid():  # It died while this process was starting.
        os._exit(1)


def configure_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)-7s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("service").setLevel(logging.INFO)
    # Dask logs a cancelled job as a crash. The dispatcher reports what really went wrong.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    os.environ["DASK_LOGGING__DISTRIBUTED"] = "critical"  # For workers, which log before they preload.
