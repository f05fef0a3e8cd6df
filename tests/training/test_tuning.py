import numpy as np
import pytest
import xgboost

from icuflow.models.families import boosting
from icuflow.models.families.boosting import XGBoostLearner
from icuflow.study.families import XGBoostSettings, get_family
from icuflow.training.fit import fit_model
from icuflow.training.tuning import InnerSplits
from tests.training.cohorts import make_cohort, make_fit_config, make_fit_data


def make_interaction_data(row_count=600):
    """Build data whose label only a tree of depth 2 or more can predict."""
    matrix = np.random.default_rng(0).normal(size=(row_count, 2))
    return make_fit_data(matrix, matrix[:, 0] * matrix[:, 1] > 0, ["a", "b"])


@pytest.mark.parametrize(
    "tuning",
    [
        {"space": {"max_depth": [1, 4], "trees": [2, 30]}},
        {"space": {"max_depth": {"low": 1, "high": 4, "steps": 2}, "trees": [30]}, "metric": "log_loss"},
        {"space": {"max_depth": {"low": 1, "high": 4}, "trees": [30]}, "search": "bayesian", "trials": 6},
    ],
)
def test_a_search_finds_the_depth_that_an_interaction_needs_and_is_repeatable(tuning):
    config = make_fit_config(settings={"colsample_bytree": 1, "early_stopping": 0}, tuning=tuning | {"folds": 3})
    first, second = (fit_model(config, make_interaction_data(), seed=0) for _ in range(2))
    assert (first.settings["max_depth"] > 1, first.settings["trees"]) == (True, 30)
    assert first.model.to_files() == second.model.to_files()


@pytest.mark.parametrize(
    ("family", "space", "expected"),
    [
        ("lasso", {"penalty": [0.01, 5]}, {"penalty": 0.01}),
        ("random_forest", {"trees": [1, 15], "max_features": ["sqrt", 0.5]}, {"trees": 15}),
        ("mlp", {"layers": [[4], [4, 4]], "epochs": [1, 10], "learning_rate": [1e-6, 0.02]}, {"learning_rate": 0.02}),
    ],
)
def test_every_kind_of_family_can_be_tuned(family, space, expected):
    fit = fit_model(make_fit_config(family, settings={}, tuning={"space": space, "folds": 2}), make_cohort(), seed=0)
    assert expected.items() <= fit.settings.items()


def test_shared_learner_matches_separate_runs_for_every_tree_count(monkeypatch):
    data = make_cohort()
    splits = InnerSplits(get_family("xgboost"), data, [data.patients % 2 == 0, data.patients % 2 == 1], seed=0)
    candidates = [
        XGBoostLearner.resolve_settings(XGBoostSettings(trees=trees, early_stopping=0), data) for trees in (5, 10, 20)
    ]
    separate_trials = [splits.run_trials([candidate])[0] for candidate in candidates]

    update_calls, update = [], xgboost.Booster.update
    monkeypatch.setattr(xgboost.Booster, "update", lambda *arguments: update_calls.append(update(*arguments)))
    shared_trials = splits.run_trials(candidates)
    assert len(update_calls) == 2 * 20
    assert all(
        np.array_equal(separate.raw, shared.raw)
        for separate, shared in zip(separate_trials, shared_trials, strict=True)
    )


def test_early_stopping_selects_few_trees_for_shuffled_labels():
    data = make_cohort()
    shuffled = make_fit_data(data.matrix, np.random.default_rng(0).permutation(data.labels), list("abcdef"))
    trees = [fit_model(make_fit_config(), dataset, seed=0).settings["trees"] for dataset in (shuffled, data)]
    assert trees[0] < 20 < trees[1] < 1000


@pytest.mark.parametrize("search", [{}, {"search": "bayesian", "trials": 12}], ids=["grid", "bayesian"])
def test_pruning_trains_fewer_trees_and_bins_each_fold_once(monkeypatch, search):
    update_calls, update = [], xgboost.Booster.update
    monkeypatch.setattr(xgboost.Booster, "update", lambda *arguments: update_calls.append(update(*arguments)))
    binned_matrices, build_matrix = [], boosting._build_quantile_matrix
    monkeypatch.setattr(
        boosting,
        "_build_quantile_matrix",
        lambda *arguments: binned_matrices.append(build_matrix(*arguments)) or binned_matrices[-1],
    )
    space = {"max_depth": [1, 2, 4], "learning_rate": {"low": 0.001, "high": 0.3, "log": True, "steps": 4}}
    tree_counts = {}
    for prune in (False, True):
        update_calls.clear()
        binned_matrices.clear()
        settings = {"trees": 8, "colsample_bytree": 1, "early_stopping": 0}
        config = make_fit_config(settings=settings, tuning={"space": space, "prune": prune} | search)
        assert fit_model(config, make_interaction_data(), seed=0).settings["max_depth"] == 4
        assert len(binned_matrices) == 5 + 1
        tree_counts[prune] = len(update_calls)
    assert tree_counts[True] < (0.9 if search else 0.6) * tree_counts[False]
