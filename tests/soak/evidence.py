"""Where a soak's runs keep their data and output."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def folder_kept_on_failure() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="tailrace-soak-"))
    try:
        yield folder
    except BaseException as failure:
        failure.add_note(f"The runs' data and output are in {folder}.")
        raise
    shutil.rmtree(folder)
