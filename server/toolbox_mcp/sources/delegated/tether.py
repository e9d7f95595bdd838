"""Run as a script: becomes the program in its arguments, set to be killed when its parent dies.

A fresh interpreter does this because running Python between fork and exec can deadlock in a threaded server.
"""

import ctypes
import os
import signal
import sys

_PR_SET_PDEATHSIG = 1

if __name__ == "__main__":
    parent, *command = sys.argv[1:]
    if ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL)) != 0:
        sys.exit("the kernel refused the parent-death signal")
    if os.getppid() == int(parent):
        os.execv(command[0], command)
