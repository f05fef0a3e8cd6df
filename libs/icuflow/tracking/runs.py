"""A study in MLflow: a root run, a child for each family and lookahead, and a grandchild for each fold."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion

from icuflow.durations import HOUR, parse_duration
from icuflow.evaluation.results import Results
from icuflow.execution.private_api import disable_mlflow_autologging
from icuflow.serving.package import ModelMetadata, PackagedModel
from icuflow.settings import compute_fingerprint
from icuflow.study.study import Study
from icuflow.tracking import flavor, names, provenance, registry
from icuflow.tracking.artifacts import STUDY_FILE
from icuflow.tracking.descriptions import RESEARCH_NOTICE, describe_folds, describe_model
from icuflow.tracking.lookahead_groups import build_group_tags
from icuflow.tracking.outcome_definition import validate_outcome_unchanged
from icuflow.tracking.records import StudyData, ValidatedModel
from icuflow.tracking.run_tree import RunTree
from icuflow.tracking.sites import log_site_tables
from icuflow.tracking.store import connect_client
from icuflow.tracking.views import get_view_path, save_views


def check_tracking(study: Study, lake: str) -> None:
    """Raise IcuflowError before any fit if `study` on `lake` cannot be logged or would redefine a registered model."""
    with connect_client() as client:
        names.resolve_namespace(study, lake)
        validate_outcome_unchanged(client, study, lake)
        names.resolve_experiment_id(client, study)


@contextmanager
def open_study_run(study: Study, data: StudyData, base_study: Study | None = None) -> Iterator["StudyRun"]:
    """Yield the root run of `study` on `data`. Its final models become candidates only if the block raises no error.

    A run that evaluates another model's risks for `base_study` shares its experiment, and is never resumed.
    """
    with connect_client() as client, disable_mlflow_autologging():
        tags = provenance.build_provenance_tags(data)
        key = compute_fingerprint(study, *(tags[f"icuflow.{tag}"] for tag in ("lake", "delta_versions", "code_digest")))
        key = uuid4().hex if base_study else key
        inputs = [*provenance.build_training_inputs(data), provenance.build_held_out_input(data)]
        with RunTree(client, names.resolve_experiment_id(client, base_study or study), tags, inputs) as tree:
            run = StudyRun(study, data, tree, key)
            yield run
            run.finish_run()


@dataclass(frozen=True)
class _ModelRun:
    """The open run of one fit, and the data to log with its model."""

    run: Run
    name: str
    tags: Mapping[str, str]
    """The tags of both the run and the registered version. Unity Catalog allows no dot in their keys."""
    params: Mapping[str, object]
    metrics: Mapping[str, float]
    package: PackagedModel
    description: str


class StudyRun:
    """The open root run of a study. Every run has the same parameters, so that the UI can group and plot by them."""

    def __init__(self, study: Study, data: StudyData, tree: RunTree, key: str) -> None:
        self._study = study
        self.data = data
        self._tree = tree
        self._client = tree.client
        self._final_versions: list[ModelVersion] = []
        self._has_headline = False
        self.fold_model_uris: dict[tuple[str, str, str], str] = {}
        """By model, lookahead and the name of the held-out fold."""
        self._study_params = {
            "study": study.name,
            "outcome": study.outcome.event,
            "validation": study.validation.scheme,
            "calibration": study.calibration.method,
            "features": len(data.definition.columns),
        }
        self._root_run = tree.open_root(key, study.name, {"study": study.name, "level": "study"})
        self.run_id: str = self._root_run.info.run_id
        tree.log_params(self._root_run, {**self._study_params, "level": "study"})
        self._client.log_dict(self.run_id, study.model_dump(mode="json", by_alias=True), STUDY_FILE)

    def log_model(self, validated: ValidatedModel) -> str:
        """Log and register the fold models and the final model of `validated`. Return the final version's URI."""
        study, lookahead = self._study, validated.lookahead
        name = names.build_model_name(study, self.data.lake, validated.family, lookahead)
        fold_name = name + registry.FOLD_MODEL_SUFFIX
        final_run = self._open_model_run(self._root_run, validated, None)
        if validated.folds:
            registry.ensure_registered(
                self._client, fold_name, f"Each version is one fold's model of {name}. {RESEARCH_NOTICE}"
            )
        for held_out in validated.folds:
            version = self._finish_model_run(self._open_model_run(final_run.run, validated, held_out), fold_name)
            self.fold_model_uris[validated.family, lookahead, held_out] = registry.get_version_uri(version)
        registry.ensure_registered(self._client, name, final_run.description)
        run_description = (
            f"{describe_folds(validated, get_view_path(self._root_run, 'fold'))}\n\n{final_run.description}"
        )
        self._client.set_tag(final_run.run.info.run_id, "mlflow.note.content", run_description, synchronous=True)
        self._final_versions.append(self._finish_model_run(final_run, name))
        self._log_headline(final_run.name, final_run.metrics)
        return registry.get_version_uri(self._final_versions[-1])

    def log_evaluation(
        self, model: str, lookahead: str, metrics: Mapping[str, float], fold_metrics: Mapping[str, Mapping[str, float]]
    ) -> None:
        """Log the runs of `model`, which was trained elsewhere: its pooled `metrics`, and each fold's by name."""
        parent = self._root_run
        for held_out, values in ((None, metrics), *fold_metrics.items()):
            name, tags, params = self._describe_child(model, lookahead, held_out)
            run = self._tree.open_child(parent, compute_fingerprint(parent.info.run_id, name), name, tags)
            self._tree.log_params(run, params)
            self._tree.log_metrics(run, values)
            self._client.set_terminated(run.info.run_id)
            if held_out is None:
                parent = run
                self._log_headline(name, metrics)

    def log_directory(self, directory: Path) -> None:
        """Log the contents of `directory` as artifacts of the root run."""
        self._client.log_artifacts(self.run_id, str(directory))

    def log_tables(self, results: Results) -> None:
        """Log the summaries over the held-out sites in `results` as tables of the root run."""
        log_site_tables(self._client, self.run_id, results)

    def finish_run(self) -> None:
        """Assign the alias `candidate` to each final model, store the UI's views, and mark the root run as finished."""
        for version in self._final_versions:
            self._client.set_registered_model_alias(version.name, registry.CANDIDATE, version.version)
        save_views(self._client, self._root_run)
        self._client.set_terminated(self.run_id)

    def _log_headline(self, name: str, metrics: Mapping[str, float]) -> None:
        """Copy the `metrics` of the first model, whose run is `name`, to the root run."""
        if not self._has_headline:
            self._tree.log_params(self._root_run, {"headline": name})
            self._tree.log_metrics(self._root_run, metrics)
            self._has_headline = True

    def _describe_child(
        self, family: str, lookahead: str, held_out: str | None
    ) -> tuple[str, dict[str, str], dict[str, object]]:
        """Return the name, tags and parameters of the run of a final model, or of the fold `held_out`."""
        name = f"{family} {lookahead}"
        tags = {"study": self._study.name, "level": "model", "family": family, "lookahead": lookahead}
        if held_out is not None:
            name = f"{name} {held_out}"
            tags |= {"level": "fold", "held_out": held_out}
        params = {**self._study_params, **tags}
        if lookahead != "stay":
            params["lookahead_hours"] = f"{parse_duration(lookahead) / HOUR:g}"
        return name, tags | {"records": self.data.records}, params

    def _open_model_run(self, parent: Run, validated: ValidatedModel, held_out: str | None) -> _ModelRun:
        """Open a run under `parent` for the fold `held_out` of `validated`, or for its final model if that is None."""
        family, lookahead, data = validated.family, validated.lookahead, self.data
        fitted_model = validated.final if held_out is None else validated.folds[held_out]
        name, tags, params = self._describe_child(family, lookahead, held_out)
        params = {**fitted_model.params, **params}
        metadata = ModelMetadata(
            study=self._study.name,
            family=family,
            outcome=self._study.outcome.event,
            lookahead=lookahead,
            held_out=held_out,
            generated=data.generated,
        )
        package = PackagedModel.from_model(
            metadata,
            data.definition,
            data.dictionary,
            data.present,
            fitted_model.model,
            data.cohorts,
            data.rolling,
            data.time_format,
            fitted_model.group_models,
        )
        tags |= build_group_tags(package.group, self.run_id)
        key = compute_fingerprint(parent.info.run_id, name, package.compute_digest())
        run = self._tree.open_child(parent, key, name, tags)
        self._tree.log_params(run, params)
        description = describe_model(self._study, data, validated, held_out)
        return _ModelRun(run, name, tags, params, fitted_model.metrics, package, description)

    def _finish_model_run(self, model_run: _ModelRun, model_name: str) -> ModelVersion:
        run_id = model_run.run.info.run_id
        version = self._find_resumed_version(model_run.run, model_name) or self._create_version(model_run, model_name)
        self._client.set_tag(run_id, "model_uri", registry.get_version_uri(version), synchronous=True)
        self._client.set_terminated(run_id)
        return version

    def _find_resumed_version(self, run: Run, model_name: str) -> ModelVersion | None:
        """Return the version that an interrupted attempt of `run` registered, or delete its unregistered models."""
        if not self._tree.is_resumed(run):
            return None
        for version in registry.list_versions(self._client, model_name):
            if version.run_id == run.info.run_id:
                return version
        query = f"source_run_id = '{run.info.run_id}'"
        for stale_model in self._client.search_logged_models([run.info.experiment_id], query):
            self._client.delete_logged_model(stale_model.model_id)
        return None

    def _create_version(self, model_run: _ModelRun, model_name: str) -> ModelVersion:
        name = names.sanitize_name(model_run.name)
        logged_model = flavor.log_model(self._client, model_run.run, name, model_run.package, model_run.params)
        dataset = provenance.build_held_out_input(self.data).dataset
        links = {"model_id": logged_model.model_id, "dataset_name": dataset.name, "dataset_digest": dataset.digest}
        self._tree.log_metrics(model_run.run, model_run.metrics, **links)
        return registry.register_version(self._client, model_name, logged_model, model_run.tags, model_run.description)
