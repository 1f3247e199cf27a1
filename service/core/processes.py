"""What the server's processes have in common: their log, and ending together."""

import ctypes
import logging
import multiprocessing
import os
import signal
import sys

from service.core.log_formats import JsonFormatter, TextFormatter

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
    """The format comes from the environment, which every process inherits."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if os.environ.get("JULEI_LOG_FORMAT") == "json" else TextFormatter())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("service").setLevel(logging.INFO)
    # Dask logs a cancelled job as a crash. The dispatcher reports what really went wrong.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    os.environ["DASK_LOGGING__DISTRIBUTED"] = "critical"  # For workers, which log before they preload.
