"""The readings of the lake's concepts and of the study's own, which are derived when they are first read."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from icuflow.concepts.expression import parse_expression
from icuflow.durations import MAX_TIMESTAMP, parse_duration
from icuflow.features.definition import FeatureDefinition
from icuflow.study.concepts import StudyConcept, list_dependencies, sort_concepts
from icuflow.timelines.batch import Readings, Timelines, get_timestamps
from icuflow.timelines.derived import InputRule, concat_inputs, derive_readings
from icuflow.timelines.schema import UNKNOWN_DOSE


class StudyTimelines:
    """The concepts of `definition` in `rows` of the timelines table, whose visible readings are `stored`."""

    def __init__(self, definition: FeatureDefinition, rows: pa.Table, stored: Timelines) -> None:
        self.definition = definition
        self.rows = rows
        self.stored = stored
        self._derived: dict[str, Timelines] = {}

    def get_timelines(self, concept: str) -> Timelines:
        """Return timelines that contain `concept`."""
        concepts = self.definition.expressions
        if concept in concepts and concept not in self._derived:
            pending_names = set(list_dependencies([concept], concepts)) - set(self._derived)
            for name in sort_concepts({name: concepts[name] for name in concepts if name in pending_names}):
                stay, readings = self._derive_readings(concepts[name])
                self._derived[name] = Timelines.from_concept(name, self.stored.stay_count, stay, readings)
        return self._derived.get(concept, self.stored)

    def select_concept(self, concept: str) -> tuple[np.ndarray, Readings]:
        """Return `Timelines.select_concept` of `concept`."""
        return self.get_timelines(concept).select_concept(concept)

    def _derive_readings(self, concept: StudyConcept) -> tuple[np.ndarray, Readings]:
        if (initial_stays := self._find_initially_nonzero_stays(concept)).size:
            return self._derive_from_admission(concept, initial_stays)
        if len(concept.inputs) == 1:  # Each reading is mapped, so simultaneous readings stay distinct.
            stay, readings = self.select_concept(concept.inputs[0])
            values = self._evaluate_expression(concept, stay, readings.value[None])
            readings, is_valid = readings._replace(value=values), ~np.isnan(values)
            if is_valid.all():
                return stay, readings
            return stay[is_valid], Readings(*(column[is_valid] for column in readings))
        if any(name in self.definition.expressions for name in concept.inputs):
            readings, bounds = concat_inputs([*map(self.select_concept, concept.inputs)], self.stored.stay_count)
        else:
            readings, bounds = self.stored.readings, self.stored.get_series_bounds(concept.inputs)
        return derive_readings(readings, bounds, self._list_rules(concept), partial(self._evaluate_expression, concept))

    def _find_initially_nonzero_stays(self, concept: StudyConcept) -> np.ndarray:
        """Return the indices of the stays in which `concept`, such as `not ventilation`, is not 0 without a reading.

        There are none unless all its inputs are rates or episodes, which are 0 before their first reading.
        """
        stay = np.arange(self.stored.stay_count if all(map(self.definition.is_level, concept.inputs)) else 0)
        values = self._evaluate_expression(concept, stay, np.zeros((len(concept.inputs), len(stay))))
        return stay[np.abs(values) > 0]

    def _derive_from_admission(self, concept: StudyConcept, stay: np.ndarray) -> tuple[np.ndarray, Readings]:
        """Derive `concept` with one more anchor, at the admission of each stay whose index is in `stay`."""
        _, delay, value, _ = self.stored.readings
        times, until = get_timestamps(self.rows, "admit_time")[stay], np.full(len(stay), MAX_TIMESTAMP)
        admissions = Readings(times, np.zeros(len(stay), delay.dtype), np.zeros(len(stay), value.dtype), until)
        inputs = [*map(self.select_concept, concept.inputs), (stay, admissions)]
        return derive_readings(
            *concat_inputs(inputs, self.stored.stay_count),
            [*self._list_rules(concept), InputRule(is_anchor=True, max_age=0)],
            lambda stay_indices, values: self._evaluate_expression(concept, stay_indices, values[:-1]),
        )

    def _list_rules(self, concept: StudyConcept) -> list[InputRule]:
        anchors, rules = concept.list_anchors(self.definition.kinds), []
        sums_amounts = all(self.definition.get_kind(name) == "amount" for name in anchors)
        for name in concept.inputs:
            is_level, is_summed = self.definition.is_level(name), sums_amounts and name in anchors
            max_age = parse_duration(concept.within) if concept.within and not is_level else MAX_TIMESTAMP
            rules.append(InputRule(name in anchors, max_age, 0.0 if is_level else np.nan, is_summed))
        return rules

    def _evaluate_expression(self, concept: StudyConcept, stay: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Return the result for each column of `inputs`; UNKNOWN_DOSE where it is missing and a dose is unknown."""
        values = dict(zip(concept.inputs, inputs, strict=True))
        for name in concept.inputs:
            if (source := self.definition.expressions.get(name)) and parse_expression(source.expression).is_condition:
                values[name] = np.where(values[name] == UNKNOWN_DOSE, np.nan, values[name])  # It may be false.
        values |= {name: self._read_attribute(name)[stay] for name in concept.attributes}
        result = parse_expression(concept.expression).evaluate_values(values)
        if (is_missing := np.isnan(result)).any():
            # Without a reading here, the result from before the infusion would be carried forward.
            return np.where(is_missing & (inputs == UNKNOWN_DOSE).any(axis=0), UNKNOWN_DOSE, result)
        return result

    def _read_attribute(self, name: str) -> np.ndarray:
        """Return the attribute `name` of each stay as a float; `sex` is 1 for male."""
        column = pc.equal(self.rows[name].cast(pa.string()), "M") if name == "sex" else self.rows[name]
        return column.cast(pa.float64()).fill_null(np.nan).to_numpy()
