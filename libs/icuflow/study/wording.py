"""A study's settings in words, for readers who do not know its keys."""

from collections.abc import Iterable

from icuflow.study.cohort import Between, Cohort, Sampling
from icuflow.study.features import FeatureGroup
from icuflow.study.outcome import Outcome
from icuflow.study.validation import DEFAULT_FOLD_COUNT, DEFAULT_TEST_SHARE, Validation

_SELECTOR_NAMES = {"all": "every concept", "all_vital_signs": "every vital sign", "all_amounts": "every amount"}
_STATISTIC_NAMES = {
    "min": "minimum",
    "max": "maximum",
    "first": "first value",
    "last": "last value",
    "count": "number of readings",
    "sd": "standard deviation",
    "recency": "time since the last reading",
    "time_weighted_mean": "time-weighted mean",
    "time_integral": "integral over time",
}


def format_list(items: Iterable[str]) -> str:
    """Return `items`, of which there is at least one, as in `a, b and c`."""
    *leading_items, last_item = items
    return f"{', '.join(leading_items)} and {last_item}" if leading_items else last_item


def format_prediction(outcome: Outcome, lookahead: str) -> str:
    """Return what a model of `outcome` and `lookahead` predicts, such as `hospital death within 24h`."""
    return outcome.format_title() + (" at any later time" if lookahead == "stay" else f" within {lookahead}")


def format_cohort(cohort: Cohort) -> str:
    """Return the inclusion criteria of `cohort` as a noun phrase, such as `stays of patients aged 18 or over`."""
    ages = _format_range("of patients aged", cohort.min_age, cohort.max_age)
    criteria = [
        f"{'first ' * cohort.first_stay_only}stays {ages}".strip(),
        _format_range("lasting", cohort.min_stay, cohort.max_stay),
        *(_format_condition(name, condition) for name, condition in cohort.where.items()),
        {None: "", True: "with invasive ventilation", False: "without invasive ventilation"}[cohort.ventilated],
        "without a later death on the ward" if cohort.exclude_ward_deaths else "",
    ]
    if measured := cohort.measured:
        exceptions = f"all but {measured.missing_at_most} of " if measured.missing_at_most else ""
        period = f" within {measured.within}" if measured.within else ""
        criteria.append(f"with a reading of {exceptions}{', '.join(measured.concepts)}{period}")
    text = ", ".join(filter(None, criteria))
    return "all stays" if text == "stays" else text


def format_sampling(samples: Sampling, outcome: Outcome) -> str:
    """Return the times of `samples`, or of the labels of `outcome`, as in `every 1h, from 6h after admission`."""
    if outcome.labels:
        return "at the times of the study's labels"
    schedules = {
        f"every {samples.every}": samples.every,
        f"{samples.at} after admission": samples.at,
        f"at the start of {samples.at_start_of}": samples.at_start_of,
        "one lookahead before death or discharge": samples.before_end,
        "at ICU discharge": samples.at_discharge,
        "at the times of the study's own table": samples.times,
    }
    bounds = [f"{word} {time}" for word, time in (("from", samples.earliest), ("until", samples.latest)) if time]
    schedule = next(text for text, setting in schedules.items() if setting)
    return f"{schedule}, {' '.join(bounds)} after admission" if bounds else schedule


def format_feature_group(group: FeatureGroup) -> str:
    """Return the columns of `group` as a noun phrase, such as `the mean of heart_rate over the last 6h`."""
    if group.chronic_conditions is True:
        return "every chronic condition"
    if not group.concepts:
        names_by_kind = {
            "": group.attributes,
            "severity scores: ": group.scores,
            "feature functions: ": group.functions,
            "chronic conditions: ": group.chronic_conditions or (),
        }
        return next(kind + format_list(names) for kind, names in names_by_kind.items() if names)
    statistics = format_list(map(_format_statistic, group.statistics))
    concepts = format_list(_SELECTOR_NAMES.get(name, name) for name in group.concepts)
    parts = [
        f"the {statistics} of {concepts} over the "
        + ("stay so far" if group.window == "stay" else f"last {group.window}")
    ]
    if group.lags:
        windows = "the previous window" if group.lags == 1 else f"the {group.lags} previous windows"
        parts.append(f"also for {windows}" + ", with the differences" * group.differences)
    if group.carry_forward and group.window != "stay":
        parts.append("carried forward" + ("" if group.carry_forward is True else f" for up to {group.carry_forward}"))
    if group.carry_in:
        parts.append("counting the value at the window's start")
    return ", ".join(parts)


def format_validation(validation: Validation) -> str:
    """Return the main split of `validation` as a noun phrase, such as `each site held out in turn`."""
    if validation.scheme == "leave_one_site_out":
        return f"each {f'of {validation.folds} groups of sites' if validation.folds else 'site'} held out in turn"
    if validation.scheme == "k_fold":
        return f"{validation.folds or DEFAULT_FOLD_COUNT}-fold cross-validation over patients"
    if validation.scheme == "external":
        return "an external cohort"
    if validation.since:
        return f"stays admitted since {validation.since} held out"
    if validation.values:
        return f"stays with {validation.by} {' or '.join(map(str, validation.values))} held out"
    share = f"{validation.share or DEFAULT_TEST_SHARE:.0%}"
    if validation.by in (None, "patient"):
        return f"a random {share} of the patients held out"
    if validation.by == "admit_time":
        return f"the latest {share} of the stays held out"
    return f"about {share} of the stays held out, split by {validation.by}"


def _format_statistic(name: str) -> str:
    return f"percentile {name[1:]}" if name[1:].isdigit() else _STATISTIC_NAMES.get(name, name)


def _format_range(verb: str, low: object, high: object) -> str:
    low, high = (f"{bound:g}" if isinstance(bound, float) else bound for bound in (low, high))
    if high is None:
        return "" if low is None else f"{verb} {low} or over"
    return f"{verb} up to {high}" if low is None else f"{verb} {low} to {high}"


def _format_condition(name: str, condition: object) -> str:
    if isinstance(condition, Between):
        return _format_range(f"with {name}", condition.min, condition.max)
    if isinstance(condition, bool):
        return f"{'with' if condition else 'without'} {name}"
    return f"with {name} {' or '.join(map(str, condition)) if isinstance(condition, tuple) else condition}"
