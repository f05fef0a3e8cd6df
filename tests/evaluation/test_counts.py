from icuflow.evaluation.counts import summarize_cohort_flow, summarize_data_quality, summarize_label_cases
from icuflow.labels.cases import LabelCase
from icuflow.study.evaluation import Evaluation


def summarize_flow(*remaining_counts):
    steps = [(f"step {index}", count) for index, count in enumerate(remaining_counts)]
    return summarize_cohort_flow(steps, Evaluation())["flow"].select("removed", "left", "rounded").rows()


def test_a_small_label_case_is_masked_with_another_of_its_label():
    counts = {
        LabelCase.EVENT: 40,
        LabelCase.NEGATIVE: 500,
        LabelCase.NEGATIVE_AT_DISCHARGE: 90,
        LabelCase.NEGATIVE_AT_DEATH: 2,
        LabelCase.NOT_MEASURED: 30,
    }
    counts = {("6h", case): count for case, count in counts.items()}
    assert summarize_label_cases(counts, ["6h"], Evaluation())["quality"]["count"].to_list() == [
        40,
        500,
        None,
        None,
        30,
    ]
    counts["1d", LabelCase.NOT_MEASURED] = 1
    assert summarize_label_cases(counts, ["6h", "1d"], Evaluation())["quality"]["count"].to_list()[4:] == [None, None]


def test_flow_reports_the_count_that_each_criterion_removes():
    assert summarize_flow(503, 452, 452) == [(0, 503, False), (51, 452, False), (0, 452, False)]


def test_totals_above_a_masked_removal_are_rounded():
    assert summarize_flow(503, 452, 449, 400) == [(0, 500, True), (51, 450, True), (None, 449, False), (49, 400, False)]


def test_small_counts_of_dropped_rows_are_masked_and_zero_is_not():
    counts = [("rows", "a", 0), ("rows", "b", 9), ("rows", "c", 10)]
    assert summarize_data_quality(counts, Evaluation())["quality"]["count"].to_list() == [0, None, 10]


def test_rounded_total_does_not_depend_on_the_masked_removal():
    assert len({tuple(summarize_flow(454 + removed_count, 454)) for removed_count in range(1, 10)}) == 1


def test_removal_that_leaves_a_small_count_is_masked():
    assert summarize_flow(60, 5) == [(0, 60, False), (None, None, False)]


def test_total_is_masked_with_any_of_its_terms():
    counts = [("events", "read", 503), ("events", "kept", 500), ("events", "dropped: no number", 3)]
    counts += [("timelines", "read", 500), ("timelines", "kept", 498), ("timelines", "dropped: duplicate", 2)]
    quality = summarize_data_quality(counts, Evaluation())["quality"]
    assert quality["count"].to_list() == [None, 500, None, 500, None, None]
