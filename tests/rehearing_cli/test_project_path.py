"""Where the Prefect project lies, in a wheel and in an editable install."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from rehearing_cli.project_path import PROJECT

PACKAGES = {"rehearing", "rehearing_cli", "evidence_schema"}
FOLDERS = {"flows", "tasks", "checks", "examples"}


@pytest.fixture
def checkout(tmp_path):
    """A copy of the source, with the litter that use leaves in it."""
    root = tmp_path / "checkout"
    for name in PACKAGES | FOLDERS:
        shutil.copytree(PROJECT / name, root / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(PROJECT / name, root)
    for name in ("flows/__pycache__/litter.pyc", "examples/shop/.rehearing/litter.db"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).touch()
    return root


def python(folder, code, *options):
    return subprocess.check_output([sys.executable, *options, "-c", code], cwd=folder, text=True).strip()


def install(checkout, kind):
    wheel = python(checkout, f"import hatchling.build as b; print(b.build_{kind}('dist'))")
    with zipfile.ZipFile(checkout / "dist" / wheel) as archive:
        archive.extractall(checkout.parent / "site")
    return checkout.parent / "site"


def test_the_wheel_carries_the_project_without_litter_and_not_at_the_top_level(checkout):
    site = install(checkout, "wheel")

    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == PACKAGES
    assert {path.name for path in (site / "rehearing_cli/project").iterdir()} == FOLDERS
    assert any((site / "rehearing_cli/project/examples/shop").iterdir())
    assert not list(site.rglob("litter.*"))


@pytest.mark.parametrize("kind", ["wheel", "editable"])
def test_users_find_their_own_tasks_and_the_command_finds_ours(checkout, tmp_path, kind):
    site = install(checkout, kind)
    # With no __init__.py, theirs would lose to a package of ours anywhere on the path.
    (tmp_path / "tasks").mkdir()
    code = f"""
import site, sys
from importlib.util import find_spec
sys.path += [{str(site)!r}, {sysconfig.get_path("purelib")!r}]
site.addsitedir({str(site)!r})
from rehearing_cli import project_path
print(*find_spec("tasks").submodule_search_locations)
project_path.enter()
print(*find_spec("tasks").submodule_search_locations)
"""
    project = checkout if kind == "editable" else site / "rehearing_cli/project"

    assert python(tmp_path, code, "-S").splitlines() == [str(tmp_path / "tasks"), str(project / "tasks")]
