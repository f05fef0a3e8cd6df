"""Reduced versions of the papers' studies, which keep every step but minimize the computation."""

from icuflow.settings import list_builtin_configs, read_yaml
from icuflow.study.loading import load_study


def list_variants(name):
    return list(read_yaml(list_builtin_configs("studies")[name]).get("variants", ()))


PAPERS = ("ryan-2020", "smit-2022", "lichtner-2021", "xu-2022", "plecko-2022")
STUDIES = [name for paper in PAPERS for name in (paper, *(f"{paper}:{variant}" for variant in list_variants(paper)))]

_FAST_SETTINGS = {"xgboost": {"trees": 15}, "random_forest": {"trees": 10}, "mlp": {"epochs": 3}}


def reduce_study(name):
    study = load_study(name)
    config = study.model_dump(mode="json", exclude_unset=True)
    config["models"] = [_reduce_model(model) for model in config["models"]]
    config["outcome"]["lookaheads"] = config["outcome"]["lookaheads"][-1:]  # the longest has the most events
    config["evaluation"] = config.get("evaluation", {}) | {
        "resamples": 20,
        "explanations": {"samples": 50, "features": 5, "partial_dependence": 1},
    }
    if name not in PAPERS:  # what a variant shares with its paper's own study need not run again
        paper = load_study(name.partition(":")[0])
        pairs = zip(config["models"], study.models, strict=True)
        variant_models = [reduced for reduced, model in pairs if model not in paper.models]
        config["models"] = variant_models or config["models"][:1]
        config["evaluation"] |= {
            "explanations": None,
            "since_admission": None,
            "before_endpoint": None,
            "subgroups": [],
        }
    if config["validation"]["scheme"] in ("k_fold", "leave_one_site_out"):
        config["validation"]["folds"] = 2
    if config["validation"].get("rolling") and name != "lichtner-2021":  # whose time course is hourly
        config["validation"]["rolling"] = "24h"
    return load_study(config)


def _reduce_model(model):
    fast_settings = _FAST_SETTINGS.get(model["family"], {})
    model["settings"] = model.get("settings", {}) | fast_settings
    if tuning := model.get("tuning"):
        space = {key: values for key, values in tuning["space"].items() if key not in fast_settings}
        model["tuning"] = tuning | {"folds": 2, "trials": 2, "space": dict(list(space.items())[:1])}
    return model
