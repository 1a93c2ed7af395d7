"""Packaging. Metadata is in pyproject.toml; this file ships config/ inside the package, and the import hook."""

import runpy
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

# pip runs this file before it downloads the dependencies.
runpy.run_path(str(Path(__file__).parent / "trainers" / "system" / "platforms.py"))["require_supported"]()

FOLDERS = sorted({file.parent.name for file in Path(__file__).parent.glob("config/*/*.yaml")})
PRESETS = [f"trainers.presets.{folder}" for folder in FOLDERS]


class BuildWithHook(build_py):
    """The usual build, and playcoach.pth. Python runs its line at every start, and pip removes it with the rest."""

    def run(self) -> None:
        super().run()
        # An editable wheel holds nothing of the build folder, only what is written to the install folder.
        folder = Path(self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib)
        (folder / "playcoach.pth").write_text("import _playcoach; _playcoach.install()\n", encoding="utf-8")


setup(
    cmdclass={"build_py": BuildWithHook},
    py_modules=["_playcoach"],
    packages=[*find_packages(include=["envs", "envs.*", "trainers", "trainers.*"]), "trainers.presets", *PRESETS],
    package_dir={"trainers.presets": "config"},
    package_data={
        **{package: ["*.yaml"] for package in PRESETS},
        "envs": ["py.typed"],
        "trainers": ["py.typed"],
        "trainers.report": ["page.css", "page.js", "templates/*.html"],
        "trainers.settings": ["schema.json"],
    },
)
