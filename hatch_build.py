"""Pack the Prefect project into the wheel, as rehearing_cli/project/.

A plain `force-include` would also pack caches and local evidence, and would give an editable install
a copy that goes stale.
"""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PackProject(BuildHookInterface):
    def initialize(self, version, build_data):
        if version == "editable":
            return
        root = Path(self.root)
        for pattern in self.config["project"]:
            for path in root.glob(pattern):
                name = path.relative_to(root)
                if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
                    build_data["force_include"][str(path)] = f"rehearing_cli/project/{name.as_posix()}"
