"""The JSON Schema of a study file."""

from typing import Any

from icuflow.study.parsing import ShortFormSettings
from icuflow.study.study import Study


def build_study_schema() -> dict[str, Any]:
    """Return the JSON Schema of a study file, including its short forms and `variants`."""
    schema = Study.model_json_schema()
    for section_class in ShortFormSettings.__subclasses__():
        section = schema["$defs"][section_class.__name__]
        short_form = section["properties"][section_class.short_form_key]
        schema["$defs"][section_class.__name__] = {"anyOf": [short_form, section]}
    variants = {"type": "object", "additionalProperties": {"type": "object"}}
    schema["properties"]["variants"] = variants | {"description": "Named changes to the study, run as FILE:VARIANT."}
    return schema
