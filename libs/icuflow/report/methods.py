"""The methods of a run in sentences. A setting that has no effect on the run is not mentioned."""

from collections.abc import Iterator, Mapping
from typing import Any

from icuflow.report.description import RunDescription
from icuflow.report.formatting import format_risk
from icuflow.study.cohort import Cohort
from icuflow.study.features import FeatureGroup
from icuflow.study.models import Calibration, Preprocessing, Threshold, Weights
from icuflow.study.validation import Validation
from icuflow.study.wording import format_cohort, format_feature_group, format_list, format_validation

_FAMILY_NAMES = {
    "xgboost": "gradient-boosted trees (XGBoost)",
    "logistic": "ridge logistic regression",
    "lasso": "LASSO logistic regression",
    "elastic_net": "elastic-net logistic regression",
    "random_forest": "a random forest",
    "mlp": "a multilayer perceptron",
    "additive": "an additive logistic model on ranks",
    "points": "an integer points score",
    "ensemble": "the mean log-odds of several models",
}
_SETTING_NAMES = {
    "trees": "number of trees",
    "early_stopping": "early stopping rounds",
    "max_depth": "maximum depth",
    "min_child_weight": "minimum child weight",
    "subsample": "share of rows for each tree",
    "colsample_bytree": "share of columns for each tree",
    "gamma": "minimum split gain",
    "reg_lambda": "L2 penalty",
    "reg_alpha": "L1 penalty",
    "max_bin": "histogram bins",
    "l1_ratio": "L1 share of the penalty",
}
_DISABLED_AT_ZERO = ("early_stopping", "gamma", "reg_alpha")
_CALIBRATION_METHODS = {
    "auto": "logistic regression, which changes the slope only where the evidence is clear",
    "isotonic": "smoothed isotonic regression",
    "logistic": "logistic regression",
}
_IMPUTATION_METHODS = {
    "auto": "Missing values are kept if the model can use them, and otherwise replaced by the training median.",
    "median": "Missing values are replaced by the training median.",
    "normal": "Missing values are replaced by normal values.",
    "knn": "Missing values are replaced by the mean of the {neighbours} nearest groups of training patients.",
}
_THRESHOLD_GOALS = {
    "best_f1": "the highest F1 score",
    "break_even": "the highest minimum of sensitivity and PPV",
    "utility": "the highest utility of the PhysioNet 2019 challenge",
}


def describe_predictors(run: RunDescription) -> Iterator[str]:
    """Yield the lines on the features of `run`, and on when their readings count as known."""
    yield f"{run.features:,} columns:"
    groups = map(FeatureGroup.model_validate, run.study.get("features", ()))
    yield from (f"• {format_feature_group(group)}" for group in groups)
    if concepts := run.study.get("concepts"):
        yield f"The study derives {format_list(concepts)} from other concepts."
    if run.study.get("clock") == "charted":
        yield "A reading counts from its charted time, so reporting delays are ignored."
    else:
        yield "A reading counts only from the time when it was known."
    if names := run.study.get("allow_leakage"):
        yield f"Allowed as inputs although they may reveal the outcome: {format_list(names)}."


def describe_preprocessing(settings: Mapping[str, Any]) -> Iterator[str]:
    """Yield a sentence for each step that the `preprocessing` keys in `settings` enable."""
    steps = Preprocessing.model_validate(settings)
    if steps.leave_out:
        yield f"Left out: {format_list(steps.leave_out)}."
    if (density := steps.min_entry_density) is not None:
        yield f"A concept is kept if the median patient has it measured in over {density:.0%} of their samples."
    if steps.max_missing is not None:
        yield f"Columns that are missing in over {steps.max_missing:.0%} of the rows are dropped."
    if steps.drop_near_constant:
        yield "Nearly constant columns are dropped."
    if steps.max_correlation is not None:
        yield f"Of two columns with a correlation above {steps.max_correlation:g}, one is dropped."
    if "impute" in settings:
        yield _IMPUTATION_METHODS[steps.impute].format(neighbours=steps.neighbours)
    if steps.top_concepts:
        yield f"The model is fitted again on the {steps.top_concepts} concepts with the largest SHAP values."


def describe_weights(settings: Mapping[str, Any]) -> Iterator[str]:
    """Yield a sentence for each of the `weights` keys in `settings` that is enabled."""
    weights = Weights.model_validate(settings)
    if weights.classes:
        yield "Both classes have the same total weight in training; calibration ignores these weights."
    if weights.patients:
        yield "A sample's weight is the inverse of its patient's number of samples in that class."


def describe_validation(run: RunDescription) -> Iterator[str]:
    """Yield the sentences on the test sets of `run`."""
    validation = Validation.model_validate(run.study["validation"])
    yield f"Validation: {format_validation(validation)}."
    if validation.pool:
        yield f"The stays of {len(validation.pool) + 1} lakes are pooled."
    if external := validation.external:
        cohort = format_cohort(Cohort.model_validate(run.study.get("cohort", {}) | (external.cohort or {})))
        subject = "The best final model is" if external.models == "best" else "The final models are"
        yield f"{subject} tested externally on {cohort}{', from another lake' if external.lake else ''}."
    if validation.rolling:
        yield f"The held-out stays are also scored every {validation.rolling}."
    yield f"No patient is on both sides of a split. The random seed is {run.study.get('seed', 0)}."


def describe_models(run: RunDescription) -> Iterator[str]:
    """Yield a line for each model of `run`, and then those on the steps that they share."""
    for model in run.study.get("models", ()):
        yield " ".join(_describe_model(model, run.study.get("soft_labels")))
    if isinstance(max_rows := run.study.get("training", {}).get("max_rows"), int):
        yield f"A fit with over {max_rows:,} rows trains on a weighted sample of that size."
    yield _describe_calibration(run)
    if run.study.get("monotone_risks") and len(run.outcome.lookaheads) > 1 and not run.samples.before_end:
        yield "Each sample's calibrated risks are projected so that they never decrease as the lookahead grows."


def describe_final_models(run: RunDescription) -> Iterator[str]:
    """Yield a line for each registered model of `run`, with the settings that training selected."""
    previous: Mapping[str, Any] = {}
    for label, uri in run.model_uris.items():
        text = f"{label}: {uri}"
        if model := run.final_models.get(label):
            text += f" uses {model.feature_count:,} columns and alerts from a risk of {format_risk(model.threshold)}."
            changes = {key: value for key, value in model.settings.items() if previous.get(key) != value}
            if previous and previous.keys() == model.settings.keys() and all(changes.values()):
                text += f" Settings as above, except {_format_settings(changes)}." if changes else " Settings as above."
            elif settings := _format_settings(model.settings):
                text += f" Settings: {settings}."
            previous = model.settings
        yield text


def describe_threshold(run: RunDescription) -> str:
    """Return the sentence on the rule that chooses the alert thresholds of `run`."""
    rule = Threshold.model_validate(run.study.get("threshold", {}))
    goal = _THRESHOLD_GOALS.get(rule.rule, f"a sensitivity of {100 * rule.sensitivity:g}%")
    if run.is_trained:
        return f"The alert threshold is chosen on training patients, for {goal}."
    return f"An alert threshold that was not supplied with the risks is chosen on the other folds, for {goal}."


def _describe_model(model: Mapping[str, Any], study_soft_labels: Mapping[str, Any] | None) -> Iterator[str]:
    yield f"{model['name']}: {_format_family(model)}."
    if tuning := model.get("tuning"):
        search = "a grid search" if tuning["search"] == "grid" else f"a Bayesian search of {tuning['trials']} trials"
        space = format_list(f"{_format_name(key)} ({_format_value(values)})" for key, values in tuning["space"].items())
        metric = "AUROC" if tuning["metric"] == "auroc" else "log loss"
        yield f"It is tuned for {metric} on {tuning['folds']} inner folds, by {search} over {space}."
    yield from describe_preprocessing(model.get("preprocessing", {}))
    weights = model.get("weights", {})
    yield from describe_weights(weights)
    yield from (f"It is fitted without weights for {name}." for name, is_used in weights.items() if not is_used)
    if soft_labels := study_soft_labels if model.get("soft_labels") is None else model["soft_labels"]:
        yield f"In training, samples without the event have soft labels from {format_list(soft_labels)}."


def _format_family(model: Mapping[str, Any]) -> str:
    text = model.get("estimator") or _FAMILY_NAMES.get(model["family"], f"the family {model['family']}")
    if members := model.get("members"):
        return f"the mean log-odds of {'; and of '.join(map(_format_family, members))}"
    settings = _format_settings(model.get("settings", {}))
    return f"{text}, with fixed settings ({settings})" if settings else text


def _describe_calibration(run: RunDescription) -> str:
    calibration = Calibration.model_validate(run.study.get("calibration", {}))
    if calibration.method == "none":
        return "The risks are not calibrated."
    used_splits = {model.calibration_split for model in run.final_models.values()} or {calibration.split}
    sources = {
        "cross_fit": "predictions from inner folds of the training patients",
        "holdout": f"a reserved {calibration.share:.0%} of the training patients",
    }
    source = " or ".join(text for split, text in sources.items() if used_splits & {split, "auto"})
    return f"Calibration is by {_CALIBRATION_METHODS[calibration.method]}. It is fitted on {source}."


def _format_settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{_format_name(key)} {_format_value(value)}"
        for key, value in settings.items()
        if value not in (None, {}, []) and (value or key not in _DISABLED_AT_ZERO)
    )


def _format_name(key: str) -> str:
    return _SETTING_NAMES.get(key, key.replace("_", " "))


def _format_value(value: Any) -> str:
    if isinstance(value, dict):
        is_range = {"low", "high"} <= value.keys()
        return f"{value['low']:g} to {value['high']:g}" if is_range else f"({_format_settings(value)})"
    if isinstance(value, list):
        return ", ".join(map(_format_value, value))
    return f"{value:.3g}" if isinstance(value, float) else str(value)
