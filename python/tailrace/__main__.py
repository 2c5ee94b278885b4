"""`python -m tailrace`."""

import os
import signal
import sys
from typing import NoReturn


def main() -> NoReturn:
    """Becomes the program, so that signals reach it."""
    # Python ignores these, and exec would hand that on.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "bin", "tailrace"), ["tailrace", *sys.argv[1:]])


if __name__ == "__main__":
    main()
