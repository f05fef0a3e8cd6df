"""The interface of a source adapter: a `Source` whose `read` function returns a `SourceExtract`."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

import polars as pl

from icuflow.cleaning.cleaner import RowCounts
from icuflow.cleaning.code_maps import CodeMap
from icuflow.cleaning.options import SourceOptions
from icuflow.cleaning.stay_rows import StayRows
from icuflow.cleaning.timestamps import TimeFormat
from icuflow.concepts.dictionary import ConceptDictionary, load_dictionary
from icuflow.readers.table import ColumnSelection
from icuflow.timelines.facts import SourceFacts

RowTransform = Callable[[pl.DataFrame], pl.DataFrame]


@dataclass(frozen=True)
class EventTable:
    """The conversion of one table to events. It is pickled and runs in tasks, one batch at a time.

    After `transform`, rows have the columns that the event cleaner reads (`code`, `value`, optionally `unit`), and:

    - `stay_id`, or `patient_id` for rows that are linked by their time, or both if the stay id can be null
    - `time`, and optionally `known` and `end`: text, timestamps, or durations since the stay's admission
    - optionally `time_date`, the date of a row whose `time` is null
    - optionally `result`, which is equal in all versions of one result, and `drop`, the reason to drop the row
    - optionally `continues`: for an interval that announces a successor, the timeout for that row in microseconds
    - optionally `label`, the text of an unmapped code, which the list of unmapped codes shows
    - optionally `is_laboratory`, which applies `lab_delay` to the row whatever its concept
    """

    selection: ColumnSelection
    codes: CodeMap
    transform: RowTransform | None = None
    """Required unless the selected columns already have those names. Keep `ROW_INDEX`, which locates errors."""
    times: TimeFormat = field(default_factory=TimeFormat)
    delay: int = 0
    """Microseconds added to each time: a row that is stamped at the start of an interval belongs to its end."""
    accepts_concept_names: bool = False
    """Whether a code that `codes` does not list may be the name of a concept."""
    keeps_unmatched: bool = False
    """Whether to store events that match no stay, since an increment may add or correct their stay."""
    is_main: bool = True
    """Whether an ingest fails if this is the largest main table and almost none of its rows map to a concept."""
    needs_whole_patients: bool = False
    """Whether `transform` must receive each patient's rows in one batch. A file must hold them consecutively."""
    has_code_columns: bool = False
    """Whether each code is a column, which `transform` unpivots if `selection` has it."""
    zoned_times: bool | None = None
    """Whether the stays' times state a zone, in which case these must too. See `SourceFacts.zoned_times`."""
    lab_delay: int = 0
    """Microseconds from `time` until a laboratory result without a `known` time counts as known."""
    unmatched_since: int | None = None
    """See `SourceExtract.unmatched_since`."""

    @property
    def name(self) -> str:
        return self.selection.table.name

    @property
    def has_net_rules(self) -> bool:
        """Whether some rows are netted against others."""
        return any(rule.net for _, rule in self.codes.iter_rules())


@dataclass(frozen=True)
class SourceExtract:
    """The result of reading a source: its stays, and the event tables that tasks read later."""

    facts: SourceFacts
    stays: pl.DataFrame
    """The input of `normalize_stays`."""
    events: tuple[EventTable, ...] = ()
    missing: Mapping[str, Iterable[str]] = field(default_factory=dict)
    """The optional tables that are absent, each with the concepts or attributes that it would provide."""
    dictionary: ConceptDictionary = field(default_factory=load_dictionary)
    stay_rows: StayRows | None = None
    """The stay rows of all increments so far. Only a source that supports appending sets it."""
    code_labels: Mapping[str, str] = field(default_factory=dict)
    """The label of each code in the source's own dictionary, which the list of unmapped codes shows."""
    find_code_labels: Callable[[Collection[str]], Mapping[str, str]] | None = None
    """Looks up the labels of the unmapped codes, in a dictionary that is too large for `code_labels`."""
    pending_patients: pl.DataFrame | None = None
    """The `patient_id` for each placeholder `stay_id` that an event had while its patient was unknown."""
    withdrawn_results: pl.DataFrame | None = None
    """Each `result` whose versions an increment removes from the lake, with its `patient_id` if that is known."""
    limits_unmatched: bool = False
    """Whether most events may belong to no stay, so that the ingest must bound those that it stores."""
    unmatched_since: int | None = None
    """The time before which unmatched events are discarded. The ingest sets it, from `limits_unmatched`."""

    def get_code_labels(self, row_counts: Collection[RowCounts]) -> Mapping[str, str]:
        """Return labels that cover the unmapped codes of `row_counts`, as far as the source has them."""
        codes = {code for counts in row_counts for code in counts.unmapped}
        labels = self.find_code_labels(codes) if self.find_code_labels and codes else self.code_labels
        stated_labels = sorted((count, *key) for counts in row_counts for key, count in counts.labels.items())
        return {code: label for _, code, label in stated_labels} | dict(labels)  # The most frequent label is last.


@dataclass(frozen=True)
class Source:
    """A source adapter, which a package registers in the entry point group `icuflow.sources`."""

    read: Callable[..., SourceExtract]
    """Reads the stays and validates the event tables' headers. It takes a `TableReader` and an `options_type`."""
    options_type: type[SourceOptions] = SourceOptions
    supports_append: bool = False
    """Whether `ingest --append` is accepted. For an increment, which may lack any table, `read` then gets the lake's
    `StayRows` as a third argument. It sets `stay_rows` and `keeps_unmatched`, and returns the stays of all
    increments."""
    reads_mapping: bool = False
    """Whether `options_type` takes the setting `mapping`, as it does if it has that field. Otherwise
    `custom_codes.py` applies it to the extract."""
    has_shifted_dates: bool = False
    """Whether dates are shifted or absent, so that `admit_time` does not order the stays by calendar period."""
