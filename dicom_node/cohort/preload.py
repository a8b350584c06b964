"""What the fork server of `processes` imports, so that its processes start ready. Nothing else may."""

import atexit
import os
import signal
import sys

from dicom_node.runtime import garbage_collection

# Ctrl+C during the imports would print their traceback. The server ends with the command.
signal.signal(signal.SIGINT, signal.SIG_IGN)

with garbage_collection.loading():
    # pydicom would import requests, only to download its test data. It does without if that fails.
    sys.modules["requests"] = None  # type: ignore[assignment]
    import pydicom  # noqa: F401

    del sys.modules["requests"]
    import dicom_node.cohort.scan_analysis  # noqa: F401

# With torch loaded the interpreter's clean-up takes 0.4 s, during which the command's output stays open.
atexit.register(os._exit, 0)
