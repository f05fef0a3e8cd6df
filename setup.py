"""Maps the repository's folders to packages; the metadata is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages("libs"), "icuflow.conf"],
    package_dir={"icuflow": "libs/icuflow", "icuflow.conf": "conf"},
    package_data={"icuflow": ["py.typed"], "icuflow.conf": ["*/*.yaml"], "": ["*.jinja", "*.css", "*.properties"]},
)
