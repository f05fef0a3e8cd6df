"""The base class of validated settings, and the YAML files that hold them."""

import hashlib
import re
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.yaml_loader import parse_yaml

if TYPE_CHECKING:
    from icuflow.storage.paths import StoragePath


class Settings(BaseModel):
    """A frozen section of a settings file. Validators raise ValueError, and `parse` adds the key's location."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, content: Any) -> Any:
        if isinstance(content, dict):
            keys = [field.alias or name for name, field in cls.model_fields.items()]
            for key in content:
                if key not in keys:
                    raise ValueError(format_unknown_name("key", str(key), keys))
        return content

    @classmethod
    def parse(cls, content: Any, source_name: str) -> Self:
        """Validate `content` and return an instance.

        Raises:
            IcuflowError: With `source_name`, such as a file name, and up to five invalid keys.
        """
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            details = [format_error_detail(detail) for detail in _filter_error_details(error.errors())]
            raise IcuflowError(f"{source_name}: " + "\n  ".join(dict.fromkeys(details[:5]))) from None


def _filter_error_details(details: list[ErrorDetails]) -> list[ErrorDetails]:
    """Drop `too_short` errors if there are others: pydantic also reports a list with an invalid item as too short."""
    return [detail for detail in details if detail["type"] != "too_short"] or details


def format_error_detail(detail: ErrorDetails) -> str:
    """Return the key path and the message of one of pydantic's errors."""
    location = "".join(
        f"[{segment}]" if isinstance(segment, int) else f".{segment}" for segment in detail["loc"]
    ).lstrip(".")
    if detail["type"] == "literal_error":
        message = format_unknown_name(
            "value", str(detail["input"]), re.findall(r"'([^']*)'", detail["ctx"]["expected"])
        )
    elif detail["type"] == "missing":
        message = "this key is required."
    else:
        message = detail["msg"].removeprefix("Value error, ")
    return f"{location}: {message}" if location else message


def read_yaml(path: "StoragePath") -> Any:
    """Return the YAML document at `path`. Raises IcuflowError if it is unreadable or invalid."""
    try:
        with path.open("rb") as stream:
            return parse_yaml(stream)
    except OSError as error:
        raise IcuflowError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise IcuflowError(f"{path} is not valid YAML: {error}") from None


def list_builtin_configs(directory_name: str) -> dict[str, Path]:
    """Return the paths of the YAML files in conf/`directory_name`, by file stem."""
    return {path.stem: path for path in sorted(Path(str(files("icuflow.conf")), directory_name).glob("*.yaml"))}


def compute_fingerprint(*values: BaseModel | str) -> str:
    """Return a 16-digit hexadecimal hash of `values`."""
    texts = (value if isinstance(value, str) else value.model_dump_json() for value in values)
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]
