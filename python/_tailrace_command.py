"""The installed `tailrace` command. It is outside the package so that starting it does not load the module."""

import os
import sys


def main() -> None:
    """Becomes the program, so that signals reach it."""
    program = os.path.join(os.path.dirname(__file__), "tailrace", "bin", "tailrace")
    os.execv(program, ["tailrace", *sys.argv[1:]])
