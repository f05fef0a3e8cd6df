import polars as pl
import pytest

from icuflow.stages.ingest import ingest
from icuflow.stages.train import train
from icuflow.study.loading import load_study
from icuflow.synthetic.generate import generate
from tests.papers.reduced import STUDIES, reduce_study
from tests.training.outputs import score_lake

FIGURES = {
    "ryan-2020": "roc",
    "smit-2022": "site_shift_all",
    "lichtner-2021": "shap_reduced",
    "xu-2022": "partial_dependence_elastic_net",
    "plecko-2022": "score_levels_internal",
}


@pytest.fixture(scope="module")
def get_lake(tmp_path_factory):
    """Generated records: as hospital admissions for Xu's study, and as ICU stays for the others."""
    directory = tmp_path_factory.mktemp("papers")
    generate(1000, directory / "records")
    lakes = {
        kind: ingest("mimic-iv", directory / "records", directory / kind, stays=kind) for kind in ("icu", "hospital")
    }
    return lambda name: lakes["hospital" if name.startswith("xu") else "icu"]


def test_ryans_study_has_the_papers_56_features():
    groups = load_study("ryan-2020").features
    assert sum(len(group.attributes) + group.window_column_count for group in groups) == 56


@pytest.mark.usefixtures("tracking")
@pytest.mark.parametrize("name", STUDIES)
def test_each_study_and_variant_trains_and_reports_every_model_and_comparator(name, get_lake, tmp_path):
    study = reduce_study(name)
    result = train(study, get_lake(name), tmp_path)
    aurocs = result.metrics.filter(grouping="all", metric="auroc").filter(pl.col("estimate").is_between(0, 1))
    validation = study.validation
    requested = {
        "internal": validation.scheme != "external",
        "external": validation.external,
        "rolling": validation.rolling,
    }
    assert set(aurocs["test_set"]) == {test_set for test_set, is_requested in requested.items() if is_requested}
    assert set(aurocs["predictor"]) == {*(model.name for model in study.models), *study.comparators}
    assert study.name == name.replace(":", "-")
    for relative_path in (
        f"figures/{FIGURES.get(name, 'cohort_flow')}.png",
        "tables/flow.csv",
        "tables/characteristics.csv",
    ):
        assert (result.report.parent / relative_path).exists()
    if name == "lichtner-2021":
        assert set(result.results["time_courses"]["course"]) == {"since_admission", "before_endpoint"}
    if name == "plecko-2022":
        assert "admit_time" in result.metrics["grouping"]
        assert "bedside" in result.report.read_text().lower()
    if name == "lichtner-2021:wang":  # its model reads diagnosis codes, which no other feature may
        assert score_lake(result.all_model_uris["wang_clinical", "5d"], get_lake(name)).height > 1000
