"""The study key `soft_labels`: fractional training targets for samples without the event."""

from typing import Annotated

from pydantic import Field, FiniteFloat

SAMPLE_TIME_COLUMNS = ("hours_to_event", "hours_to_end")
"""The per-sample inputs of a curve. Any other input is a numeric attribute of the stay."""

SoftLabelCurve = Annotated[dict[FiniteFloat, Annotated[float, Field(ge=0, lt=1)]], Field(min_length=1, max_length=50)]
"""Maps input values to targets. The curve interpolates linearly between them, and is constant outside their range."""

SoftLabels = dict[str, SoftLabelCurve]
