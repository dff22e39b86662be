"""Find the Prefect project (flows/, tasks/, checks/, examples/) and make it importable.

Users' own projects have modules with those names, so they are not installed at the top level.
"""

import os
import sys
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_PACKED = _PACKAGE / "project"

PROJECT: Path = _PACKED if _PACKED.is_dir() else _PACKAGE.parent

_TELEMETRY_OFF = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "GX_ANALYTICS_ENABLED": "false",
}


def enter() -> None:
    """Call this before importing Prefect or Great Expectations, whose telemetry starts at import."""
    for name, value in _TELEMETRY_OFF.items():
        os.environ.setdefault(name, value)
    sys.path[:] = [str(PROJECT), *(entry for entry in sys.path if entry != str(PROJECT))]


def dask_setup(server: object) -> None:
    """What Dask calls on a scheduler or worker that is started with `--preload rehearing_cli.project_path`."""
    enter()
