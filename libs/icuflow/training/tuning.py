"""Grid search, Bayesian search, trial pruning and early stopping, on inner splits of the training patients."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from icuflow.models.data import FitData
from icuflow.models.families.interface import Estimator, Learner
from icuflow.study.families import ModelFamily
from icuflow.study.tuning import Range, Tuning

_MIN_SCREENED_FOLD_COUNT = 3
_MIN_SCREENING_EVENT_COUNT = 30
"""With fewer event patients in the screening folds, their ranking of the candidates is mostly noise."""
_MIN_GRID_SURVIVOR_COUNT = 3
_REDUCTION_FACTOR = 3


@dataclass(frozen=True)
class TuningTrial:
    """The validation result of one candidate."""

    settings: Any
    """The candidate's settings, with the step that minimized the validation loss."""
    raw: np.ndarray
    """The raw output for the validation rows, concatenated in split order."""
    loss: float
    estimator: Estimator | None
    """The model trained on the split's training rows; None if there are several splits."""


@dataclass
class _EarlyStopper:
    """Tracks the best step of one candidate, and clears `steps` after `stopping_rounds` without improvement."""

    settings: Any
    steps: set[Any]
    stopping_rounds: int
    best_step: Any = None
    best_loss: float = np.inf
    best_raw: np.ndarray = field(default_factory=lambda: np.empty(0))
    stalled_count: int = 0

    def record_loss(self, step: Any, raw: np.ndarray, loss: float) -> None:
        self.steps.remove(step)
        if loss < self.best_loss or self.best_step is None:
            self.best_step, self.best_loss, self.best_raw, self.stalled_count = step, loss, raw, 0
        # Strong penalties keep every coefficient at 0. The loss is then constant, which does not indicate overfitting.
        elif not np.isclose(loss, self.best_loss, rtol=1e-6, atol=0):
            self.stalled_count += 1
        if self.stopping_rounds and self.stalled_count >= self.stopping_rounds:
            self.steps.clear()


class InnerSplits:
    """Validation splits of the training `data`. Each of `masks` selects the validation rows of one split."""

    def __init__(
        self, family: ModelFamily, data: FitData, masks: Sequence[np.ndarray], seed: int, keeps_estimators: bool = True
    ) -> None:
        self._keeps_estimators = keeps_estimators and len(masks) == 1
        self.learner_class = family.load_learner()
        self.family, self._data, self._masks, self._seed = family, data, masks, seed
        self._matrices = [data.matrix[mask] for mask in masks]
        self.row_indices = np.concatenate([np.flatnonzero(mask) for mask in masks])
        self._labels, self._targets = data.labels[self.row_indices], data.targets[self.row_indices]
        self._weights = np.ones(len(self.row_indices)) if data.weights is None else data.weights[self.row_indices]

    def run_trials(self, candidates: Sequence[Any]) -> list[TuningTrial]:
        """Return a trial for each of `candidates`, which may differ only in the step setting and share one learner.

        The learners of all splits advance together, so early stopping uses the loss over all validation rows.
        """
        learner_class, data = self.learner_class, self._data
        learners = [learner_class(data.select_rows(~mask), candidates[0], self._seed) for mask in self._masks]
        list_steps, get_rounds = learner_class.list_steps, learner_class.get_early_stopping_rounds
        stoppers = [_EarlyStopper(settings, set(list_steps(settings)), get_rounds(settings)) for settings in candidates]
        steps = {step for stopper in stoppers for step in stopper.steps}
        for step in sorted(steps, reverse=learner_class.descending):
            if active_stoppers := [stopper for stopper in stoppers if step in stopper.steps]:
                raw = self._advance_learners(learners, step)
                log_odds = self.family.to_log_odds(raw)
                loss = float(np.average(np.logaddexp(0, log_odds) - self._targets * log_odds, weights=self._weights))
                for stopper in active_stoppers:
                    stopper.record_loss(step, raw, loss)
        return [self._build_trial(stopper, learners) for stopper in stoppers]

    def select_screening_splits(self) -> "InnerSplits | None":
        """Return the first quarter of the splits, or None if screening on them is too noisy or saves too little."""
        masks = self._masks[: max(1, len(self._masks) // 4)]
        event_count = len(np.unique(self._data.patients[np.any(masks, axis=0) & (self._data.labels == 1)]))
        if len(self._masks) < _MIN_SCREENED_FOLD_COUNT or event_count < _MIN_SCREENING_EVENT_COUNT:
            return None
        return InnerSplits(self.family, self._data, masks, self._seed, keeps_estimators=False)

    def compute_mean_auroc(self, trial: TuningTrial) -> float:
        """Return the mean AUROC of `trial` over the splits that have both labels."""
        from sklearn.metrics import roc_auc_score

        boundaries = np.cumsum([len(matrix) for matrix in self._matrices])[:-1]
        splits = zip(*(np.split(array, boundaries) for array in (self._labels, trial.raw, self._weights)), strict=True)
        aurocs = [roc_auc_score(label, raw, sample_weight=weight) for label, raw, weight in splits if np.ptp(label)]
        return float(np.mean(aurocs))

    def _build_trial(self, stopper: _EarlyStopper, learners: Sequence[Learner]) -> TuningTrial:
        step, estimator = stopper.best_step, None
        if self._keeps_estimators:
            estimator = learners[0].finalize_estimator(step, self._data.select_rows(~self._masks[0]))
        settings = stopper.settings.model_copy(update={self.learner_class.step_setting: step})
        return TuningTrial(settings, stopper.best_raw, stopper.best_loss, estimator)

    def _advance_learners(self, learners: Sequence[Learner], step: Any) -> np.ndarray:
        outputs = []
        for learner, matrix in zip(learners, self._matrices, strict=True):
            learner.advance_to(step)
            outputs.append(learner.predict_held_out(matrix, step))
        return np.concatenate(outputs, dtype=np.float64)


def find_best_trial(tuning: Tuning | None, settings: Any, splits: InnerSplits, seed: int) -> TuningTrial:
    """Search the space of `tuning` around the base `settings`, and return the first best trial on `splits`.

    If `tuning` is None, only the step setting (the tree count or the penalty, for example) is selected.
    """
    if tuning is None:
        return splits.run_trials([settings])[0]
    screening_splits = splits.select_screening_splits() if tuning.prune else None
    if tuning.search == "grid":
        trials = _search_grid(tuning, settings, splits, screening_splits)
    else:
        trials = _search_bayesian(tuning, settings, splits, screening_splits, seed)
    return max(trials, key=partial(_score_trial, tuning, splits))


def _search_grid(
    tuning: Tuning, settings: Any, splits: InnerSplits, screening_splits: InnerSplits | None
) -> Iterator[TuningTrial]:
    space = {name: _list_grid_values(splits, settings, name, domain) for name, domain in tuning.space.items()}
    step_setting = splits.learner_class.step_setting
    step_overrides = [{step_setting: value} for value in space.pop(step_setting)] if step_setting in space else [{}]
    runs = [
        [_override_settings(settings, dict(zip(space, values, strict=True)) | step) for step in step_overrides]
        for values in product(*space.values())
    ]
    if screening_splits and len(runs) > _MIN_GRID_SURVIVOR_COUNT + 1:
        scores = [_screen_candidates(tuning, screening_splits, candidates) for candidates in runs]
        ranking = np.argsort(-np.array(scores), kind="stable")
        survivor_count = max(_MIN_GRID_SURVIVOR_COUNT, len(runs) // _REDUCTION_FACTOR)
        runs = [runs[index] for index in np.sort(ranking[:survivor_count])]
    for candidates in runs:
        yield from splits.run_trials(candidates)


def _screen_candidates(tuning: Tuning, screening_splits: InnerSplits, candidates: Sequence[Any]) -> float:
    """Return the best score on `screening_splits` of `candidates`, which share one training run."""
    return max(_score_trial(tuning, screening_splits, trial) for trial in screening_splits.run_trials(candidates))


def _list_grid_values(splits: InnerSplits, settings: Any, name: str, domain: Range | tuple[Any, ...]) -> list[Any]:
    if not isinstance(domain, Range):
        return list(domain)
    grid = (np.geomspace if domain.log else np.linspace)(domain.low, domain.high, domain.steps)
    is_integer = splits.learner_class.is_integer_setting(settings, name, domain)
    return (np.unique(grid.round().astype(int)) if is_integer else grid).tolist()


def _search_bayesian(
    tuning: Tuning, settings: Any, splits: InnerSplits, screening_splits: InnerSplits | None, seed: int
) -> Iterator[TuningTrial]:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=min(10, 1 + tuning.trials // 3))
    optuna_study = optuna.create_study(direction="maximize", sampler=sampler)
    scores: dict[str, float] = {}
    screening_scores: dict[str, float] = {}
    for _ in range(tuning.trials):
        optuna_trial = optuna_study.ask()
        values = {
            name: _suggest_value(optuna_trial, splits, settings, name, domain) for name, domain in tuning.space.items()
        }
        key, candidates = repr(values), [_override_settings(settings, values)]
        if screening_splits and key not in scores:
            if key not in screening_scores:
                screening_scores[key] = _screen_candidates(tuning, screening_splits, candidates)
            rank = sum(score >= screening_scores[key] for score in screening_scores.values())
            if rank > max(1, len(screening_scores) // _REDUCTION_FACTOR):
                optuna_trial.report(screening_scores[key], step=0)  # the sampler ranks pruned trials by this value
                optuna_study.tell(optuna_trial, state=optuna.trial.TrialState.PRUNED)
                continue
        if key not in scores:
            (trial,) = splits.run_trials(candidates)
            scores[key] = _score_trial(tuning, splits, trial)
            yield trial
        optuna_study.tell(optuna_trial, scores[key])


def _suggest_value(
    optuna_trial: Any, splits: InnerSplits, settings: Any, name: str, domain: Range | tuple[Any, ...]
) -> Any:
    if not isinstance(domain, Range):
        return domain[optuna_trial.suggest_categorical(name, range(len(domain)))]  # Optuna's choices cannot be lists
    if splits.learner_class.is_integer_setting(settings, name, domain):
        return optuna_trial.suggest_int(name, int(domain.low), int(domain.high), log=domain.log)
    return optuna_trial.suggest_float(name, domain.low, domain.high, log=domain.log)


def _override_settings(settings: Any, values: dict[str, Any]) -> Any:
    return type(settings).model_validate(settings.model_dump() | values)


def _score_trial(tuning: Tuning, splits: InnerSplits, trial: TuningTrial) -> float:
    return splits.compute_mean_auroc(trial) if tuning.metric == "auroc" else -trial.loss
