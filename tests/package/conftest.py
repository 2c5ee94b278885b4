"""Each test runs against every way of installing. Between them they load each of the wheel's modules."""

import shutil
import tarfile

import pytest

from tests.package.installation import Installation, succeed
from tools.package import sdist, wheel

NEWEST_PYTHON = "3.14"


@pytest.fixture(scope="session")
def wheel_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    yield wheel.make(folder)
    shutil.rmtree(folder)


def repository_of_the_sdist(folder):
    """Has uncommitted work, which a clone of the checkout would lack, and shows that the sdist is complete."""
    with tarfile.open(sdist.make(folder)) as archive:
        archive.extractall(folder, filter="data")
    (repository,) = folder.glob("tailrace-*/")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "--message", "Test"]):
        succeed([*git, *arguments], repository)
    return repository


@pytest.fixture(scope="session", params=["wheel-3.10", "git-3.11", f"wheel-{NEWEST_PYTHON}"])
def installed(request, tmp_path_factory):
    way, python_version = request.param.split("-")
    folder = tmp_path_factory.mktemp(way)
    if way == "git":
        requirement = f"git+{repository_of_the_sdist(folder).as_uri()}"
    else:
        requirement = request.getfixturevalue("wheel_file")
    yield Installation(folder, python_version, requirement, "duckdb", "pandas", "polars")
    shutil.rmtree(folder)


@pytest.fixture
def installed_shop(installed, shop, monkeypatch):
    """The pipeline `shop`, run by the installed command."""
    monkeypatch.setenv("TAILRACE_BIN", str(installed.launcher("tailrace")))
    return shop
