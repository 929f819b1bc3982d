"""Fault injection for any Python process that has this directory on its PYTHONPATH.

Opening *.crash.png kills the process, and opening *.stall.png blocks it. A lookup of a remote host
or a connection to one is refused, and recorded in probes.txt.
"""

import os
import signal
import sys
import time
from pathlib import Path

LOOPBACK_HOSTS = (None, "", "localhost", "127.0.0.1", "::1")


def _block_remote_hosts(event, arguments):
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in LOOPBACK_HOSTS:
        Path(os.environ["HOME"], "probes.txt").write_text(f"{sys.argv}: {host}")
        raise ConnectionRefusedError(host)


def _inject_fault_on_open(event, arguments):
    if event != "open" or not str(arguments[0]).endswith((".crash.png", ".stall.png")):
        return
    image = Path(arguments[0])
    if image.name.endswith(".crash.png"):
        os.kill(os.getpid(), signal.SIGKILL)
    # Only the first process to open the image blocks, so that a retry succeeds.
    elif not (marker := image.with_name(".stalled")).exists():
        marker.write_text(str(os.getpid()))
        time.sleep(600)


sys.addaudithook(_block_remote_hosts)
sys.addaudithook(_inject_fault_on_open)
