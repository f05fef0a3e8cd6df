"""The study keys `validation`, which defines the held-out patients, and `training`, which distributes the fits."""

from collections.abc import Callable
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, ValidationError, field_validator, model_validator

from icuflow.durations import PositiveDuration
from icuflow.settings import Settings
from icuflow.study.cohort import Cohort

MAX_FOLD_COUNT = 250
DEFAULT_FOLD_COUNT = 5
DEFAULT_TEST_SHARE = 0.3

_SCHEME_KEYS = {
    "leave_one_site_out": {"folds"},
    "k_fold": {"folds"},
    "holdout": {"by", "share", "values", "since"},
    "external": set(),
}


class External(Settings):
    """An external test set: patients who are never used in training, and on whom the final models are tested."""

    lake: str | None = None
    """Another lake. By default, the study's own."""
    cohort: dict[str, Any] | None = None
    """Cohort keys that differ from the study's."""
    models: Literal["all", "best"] = "all"
    """`best` tests only the family with the highest AUROC in internal validation."""

    @model_validator(mode="after")
    def _validate_population(self) -> Self:
        if self.lake is None and self.cohort is None:
            raise ValueError("give another `lake`, another `cohort`, or both.")
        Cohort.model_validate(self.cohort or {})
        return self


class Validation(Settings):
    """The split of the patients into training and test sets."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    scheme: Literal["leave_one_site_out", "k_fold", "holdout", "external"] = "leave_one_site_out"
    folds: int | None = Field(None, ge=2, le=MAX_FOLD_COUNT)
    """The number of folds for `k_fold`, 5 by default; the number of site groups for `leave_one_site_out`."""
    by: str | None = None
    """The unit of a holdout split: `patient` (the default), `site`, `admit_time` or a stay attribute."""
    share: float | None = Field(None, gt=0, lt=1)
    """The held-out fraction if neither `values` nor `since` is set; 0.3 by default."""
    values: tuple[str | bool, ...] | None = Field(None, min_length=1)
    """The sites, or the values of the attribute, that are held out."""
    since: date | None = None
    """With `by: admit_time`, stays admitted on this day or later are held out."""
    external: External | None = None
    """Runs after internal validation, or alone with `scheme: external`."""
    pool: tuple[str, ...] = ()
    """Additional lakes whose stays are pooled with those of the study's lake."""
    rolling: PositiveDuration | None = None
    """Also test each fold's model on samples this far apart, throughout the held-out stays."""

    @model_validator(mode="after")
    def _validate_scheme_keys(self) -> Self:
        for key in ("folds", "by", "share", "values", "since"):
            if getattr(self, key) is not None and key not in _SCHEME_KEYS[self.scheme]:
                schemes = " or ".join(scheme for scheme, keys in _SCHEME_KEYS.items() if key in keys)
                raise ValueError(f"`{key}` goes with the scheme {schemes}, not with {self.scheme}.")
        if self.scheme == "external" and self.external is None:
            raise ValueError("the scheme external needs `external: {lake: ...}` or `external: {cohort: ...}`.")
        if self.scheme == "external" and self.external and self.external.models == "best":
            raise ValueError("`models: best` needs an internal validation to select by, such as the scheme holdout.")
        if sum(value is not None for value in (self.share, self.values, self.since)) > 1:
            raise ValueError("give only one of `share`, `values` and `since`.")
        if self.since is not None and self.by != "admit_time":
            raise ValueError("`since` needs `by: admit_time`.")
        if self.values is not None and self.by in (None, "patient", "admit_time"):
            raise ValueError("`values` needs `by: site`, or `by:` an attribute.")
        return self


class Training(Settings):
    """The parallelism and memory limits of the fits."""

    way: Literal["auto", "tasks", "data_parallel"] = "auto"
    """`tasks` runs fits concurrently; `data_parallel` distributes each XGBoost fit; `auto` selects by memory."""
    workers: int | None = Field(None, ge=1)
    """The number of tasks in one data-parallel fit; by default, every slot of the cluster."""
    max_rows: Annotated[int, Field(ge=100)] | Literal["auto"] = "auto"
    """A fit with more rows trains on a weighted sample of this size. `auto` chooses the size from the data."""
    task_memory_gb: float = Field(4, gt=0)
    """The memory limit of one task. Under `auto`, an XGBoost fit that needs more runs data-parallel."""

    @field_validator("max_rows", mode="wrap")
    @classmethod
    def _validate_max_rows(cls, value: Any, validate: Callable[[Any], Any]) -> Any:
        """Report one error, not one for each member of the union."""
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(f"must be `auto` or an integer of at least 100; got {value!r}.") from None
