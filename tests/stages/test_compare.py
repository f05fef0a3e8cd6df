import pytest
from sklearn.metrics import roc_auc_score

import icuflow
from icuflow.cli import main
from icuflow.errors import IcuflowError
from icuflow.stages.compare import compare
from tests.tracking.hospital import SITES, STUDY, make_records
from tests.training.outputs import read_predictions


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    directory = tmp_path_factory.mktemp("compare")
    return icuflow.ingest("table", make_records().write(directory / "records"), lake=directory / "lake")


@pytest.fixture(scope="module")
def results(lake, tracking):
    """A study with all features, and one with age alone that samples half as often."""
    base_study = STUDY | {"outcome": {"lookaheads": ["stay"]}}
    age_only = {"name": "baseline", "samples": {"every": "12h"}, "features": [{"attributes": ["age"]}]}
    return {config["name"]: icuflow.train(base_study | config, lake) for config in ({"name": "full"}, age_only)}


def test_study_is_reported_by_lookahead_and_site_with_paired_differences(results, lake):
    comparison = compare("full")
    predictions = read_predictions(lake, "full", results["full"])
    pooled, by_site, paired, registered = comparison.tables.values()
    assert pooled["stay"][0].startswith(f"{roc_auc_score(predictions['label'], predictions['risk']):.3f} (")
    assert set(by_site["Site"]) == set(SITES)
    assert paired.select("Model", "Minus").rows() == [("xgboost", "qsofa (partial)")]
    assert registered["URI"].to_list() == [results["full"].model_uris["stay"]]
    assert "<script>" not in comparison._repr_html_()


def test_two_studies_are_paired_on_the_samples_that_they_share(results, lake, capsys):
    full, age_only = (read_predictions(lake, name, result).to_pandas() for name, result in results.items())
    paired = full.merge(age_only, on=["stay_id", "hour", "label"])
    difference = roc_auc_score(paired["label"], paired["risk_x"]) - roc_auc_score(paired["label"], paired["risk_y"])
    main(["compare", "full", "baseline"])
    row = capsys.readouterr().out.splitlines()[-1].split()
    assert row[:6] == ["stay", "full", "xgboost", "baseline", "xgboost", f"{difference:.3f}"]
    assert 0 < float(row[6].strip("(")) < difference < float(row[8].strip(")"))
    assert row[-1] == f"{len(paired):,}" and len(paired) < len(full)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"study": "full", "against": "full"}, "a name of its own"),
        ({"study": "fuller"}, "did you mean 'full'"),
        ({"metric": "auc"}, "did you mean 'au"),
    ],
)
def test_invalid_comparison_is_rejected(results, arguments, message):
    with pytest.raises(IcuflowError, match=message):
        compare(**arguments)
