import pytest

import icuflow
from icuflow.features.materialization import materialize_features
from tests.stages.exports import write_export

STUDY = {
    "name": "first-look",
    "cohort": {"min_age": 18},
    "samples": {"every": "1h"},
    "features": [{"concepts": ["heart_rate"], "window": "1h", "statistics": ["mean"], "lags": 1, "differences": True}],
    "outcome": {"event": "hospital_death", "lookaheads": ["12h", "stay"]},
    "comparators": ["qsofa"],
}
FEATURES = ["heart_rate_mean_1h", "heart_rate_mean_1h_lag1", "heart_rate_mean_1h_diff1"]


@pytest.fixture
def lake(tmp_path):
    return icuflow.ingest("table", write_export(tmp_path / "export"), lake=tmp_path / "lake")


def test_the_frames_have_the_documented_columns_and_one_row_for_each_stay_and_hour(spark, lake):
    frame = icuflow.build_features(STUDY, lake)
    assert frame.columns == ["stay_id", "hour", *FEATURES, "qsofa", "qsofa_missing", "label_12h", "label_stay"]
    assert frame.count() == frame.select("stay_id", "hour").distinct().count() == 120 * 47
    assert tuple(frame.orderBy("stay_id", "hour").first()) == ("STAY-0000-ZQ", 1, 80, None, None, 0, 1, 0, 0)
    assert tuple(lake.events().orderBy("stay_id").first()) == ("STAY-0000-ZQ", "heart_rate", 0.75, 80, 0.75, None)


def test_features_are_reused_until_the_study_or_the_records_change(spark, lake, tmp_path):
    def build_table(study):
        table = materialize_features(icuflow.load_study(study), lake).table
        return table, lake.manifest.tables[table].version

    first_version = build_table(STUDY)
    assert build_table(STUDY | {"name": "renamed", "seed": 3}) == first_version
    assert build_table(STUDY | {"clock": "charted"})[0] != first_version[0]
    icuflow.ingest("table", write_export(tmp_path / "export", heart_rate=99), lake=lake.location)
    assert icuflow.build_features(STUDY, lake).agg({FEATURES[0]: "min"}).first()[0] == 99


def test_a_study_without_samples_reports_its_cohort_flow_and_commits_nothing(lake):
    manifest = lake.manifest
    with pytest.raises(icuflow.IcuflowError, match="All stays: 120; Aged 70 or more: 0"):
        icuflow.build_features(STUDY | {"cohort": {"min_age": 70}}, lake)
    assert lake.refresh() == manifest


def test_a_second_writer_is_rejected(lake):
    with lake.open_transaction(), pytest.raises(icuflow.IcuflowError, match="Another job is writing"):
        icuflow.build_features(STUDY, lake.location)
