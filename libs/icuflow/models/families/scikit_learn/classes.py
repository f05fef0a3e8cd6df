"""Resolves the class names in study files and model files. Importing a module runs it, so its source is read first."""

import ast
import re
import sys
from functools import cache
from importlib import import_module, metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec

from icuflow.errors import IcuflowError, format_unknown_name

_CLASS_PATH_PATTERN = re.compile(r"((?!__)[A-Za-z_]\w*\.)+_?[A-Z]\w*", re.ASCII)


def import_subclass(class_path: str, base_class: type) -> type:
    """Return the class at `class_path`, such as `sklearn.naive_bayes.GaussianNB`.

    A module is imported only if its source defines a subclass of that name, or imports it from its own package.

    Raises:
        IcuflowError: If the class is not installed, or is not a subclass of `base_class`.
    """
    module_name, _, class_name = class_path.rpartition(".")
    package_name = module_name.partition(".")[0]
    if not _CLASS_PATH_PATTERN.fullmatch(class_path) or package_name in sys.stdlib_module_names:
        raise IcuflowError(
            f"'{class_path}' is not the import path of a classifier, such as sklearn.ensemble.ExtraTreesClassifier. "
            "A class of your own must be in an importable module, not in a notebook or script."
        )
    if module_name not in sys.modules and class_name not in (names := _list_declared_classes(module_name)):
        raise IcuflowError(f"{module_name} has an {format_unknown_name('class', class_name, names)}")
    try:
        module = import_module(module_name)
    except (ImportError, OSError) as error:
        raise IcuflowError(f"Cannot import {module_name}: {error}") from None
    subclasses = {
        name: value for name, value in vars(module).items() if isinstance(value, type) and issubclass(value, base_class)
    }
    if class_name in subclasses:
        return subclasses[class_name]
    if class_name in vars(module):
        raise IcuflowError(f"{class_path} is not a subclass of sklearn.base.{base_class.__name__}.")
    raise IcuflowError(f"{module_name} has an {format_unknown_name('class', class_name, subclasses)}")


@cache
def find_requirements(package_name: str) -> tuple[str, ...]:
    """Return the pinned distribution of the top-level `package_name`; none for a module that pip did not install."""
    try:
        name = "scikit-learn" if package_name == "sklearn" else package_name
        return (f"{name}=={metadata.version(name)}",)
    except metadata.PackageNotFoundError:  # the lookup by package reads every distribution, so it comes second
        names = metadata.packages_distributions().get(package_name, [])
        return tuple(f"{name}=={metadata.version(name)}" for name in dict.fromkeys(names))


def _list_declared_classes(module_name: str) -> set[str]:
    """Return the subclasses that `module_name` defines or imports from its own package, without importing it."""
    spec, package_name = _find_module(module_name), module_name.partition(".")[0]
    try:
        tree = ast.parse(spec.loader.get_source(spec.name) or "")  # type: ignore[union-attr]
    except (AttributeError, ImportError, SyntaxError):
        raise IcuflowError(f"Cannot read the source of the module {module_name}.") from None
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef) and node.bases:
            names.add(node.name)
        elif isinstance(node, ast.ImportFrom) and (node.level or str(node.module).partition(".")[0] == package_name):
            names.update(alias.asname or alias.name for alias in node.names)
    return {name for name in names if name.lstrip("_")[:1].isupper()}


def _find_module(module_name: str) -> ModuleSpec:
    """Locate `module_name`. Unlike `find_spec` of a dotted name, this does not import its parents."""
    package_name, *submodule_names = module_name.split(".")
    spec = find_spec(package_name)
    for name in submodule_names:
        locations = spec.submodule_search_locations if spec else None
        spec = PathFinder.find_spec(name, list(locations)) if locations else None
    if spec is None:
        raise IcuflowError(f"The module {module_name} is not installed. Install it here and on every Spark worker.")
    return spec
