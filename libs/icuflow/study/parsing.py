"""Pydantic helpers for the abbreviations and union types of a study file."""

from typing import Any, ClassVar

from pydantic import ValidationError, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from icuflow.settings import Settings


class ShortFormSettings(Settings):
    """A section that may be abbreviated to the value of one key, as in `calibration: isotonic`."""

    short_form_key: ClassVar[str]

    @model_validator(mode="before")
    @classmethod
    def _expand_short_form(cls, value: Any) -> Any:
        return {cls.short_form_key: value} if isinstance(value, str) else value


def build_union_validator(message: str) -> WrapValidator:
    """Return a validator that reports one `message`, where pydantic would report an error for each union member.

    `{value}` in `message` is replaced by the invalid input.
    """

    def validate_union(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(message.replace("{value}", str(value))) from None

    return WrapValidator(validate_union)
