"""Packaging. Metadata is in pyproject.toml; this file ships config/ inside the package."""

from setuptools import find_packages, setup

setup(
    packages=[
        *find_packages(include=["envs", "envs.*", "trainers", "trainers.*"]),
        "trainers.presets",
        "trainers.presets.ppo",
    ],
    package_dir={"trainers.presets": "config"},
    package_data={"trainers.presets.ppo": ["*.yaml"], "envs": ["py.typed"], "trainers": ["py.typed"]},
)
