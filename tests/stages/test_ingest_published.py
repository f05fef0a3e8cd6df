import pytest

from icuflow.stages.ingest import ingest


@pytest.mark.parametrize(
    ("source", "directory_name", "stay_count", "death_count", "concept"),
    [
        ("mimic-iii", "mimic-iii-demo", 136, 46, "vasoactive_inotropic_score"),
        ("eicu", "eicu-demo", 2520, 211, "vasopressors"),
        ("meds", "mimic-iv-demo-meds", 140, 20, "pf_ratio"),
        ("tongji", "tongji", 375, 174, "urea_creatinine_ratio"),
    ],
)
def test_open_data_set_ingests_with_its_stays_deaths_and_derived_concepts(
    real_data, tmp_path, source, directory_name, stay_count, death_count, concept
):
    lake = ingest(source, real_data / directory_name, lake=tmp_path / "lake")
    died = lake.read("stays")["died"].to_pylist()
    assert (len(died), died.count(True)) == (stay_count, death_count)
    assert concept in lake.manifest.present
