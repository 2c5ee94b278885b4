"""Run by the build backend. Builds the wheel in the folder named."""

import sys
from pathlib import Path

from tools.dev.process import DevError
from tools.package import wheel

try:
    wheel.make(Path(sys.argv[1]))
except DevError as error:
    sys.exit(f"tailrace: {error}")
