"""What is particular to OMOP. tests/sources/standard has the cases that all EMR standards share."""

from datetime import UTC, date, datetime

import polars as pl
import pytest

from icuflow.errors import IcuflowError
from icuflow.stages.ingest import ingest
from icuflow.storage.paths import resolve_path
from tests.sources.reading import read_source
from tests.sources.standard.writers import (
    Admission,
    Death,
    Event,
    Patient,
    Records,
    Unit,
    build_omop_tables,
    make_increment,
    split_omop_time,
    write_csv_tables,
    write_omop,
)


@pytest.fixture
def read(tmp_path):
    """Read `records`, where a dict in `changes` updates each row of that table, and anything else replaces it."""

    def read_tables(records=None, settings=None, **changes):
        tables = build_omop_tables(records or Records())
        for name, change in changes.items():
            tables[name] = [row | change for row in tables[name]] if isinstance(change, dict) else change
        directory = write_csv_tables(tmp_path / str(len(list(tmp_path.iterdir()))), tables)
        return read_source("omop", directory, **settings or {})

    return read_tables


def make_measurement(code, value, hour=1, **columns):
    row = {"person_id": 1, "measurement_concept_id": code, "value_as_number": value}
    return row | split_omop_time("measurement", hour) | columns


def make_interval(prefix, start, end, **columns):
    start_prefix = prefix if prefix == "procedure" else f"{prefix}_start"
    return {"person_id": 1} | split_omop_time(start_prefix, start) | split_omop_time(f"{prefix}_end", end) | columns


@pytest.mark.parametrize("concept_id", [32037, 40481392, 4305366, 4149943, 763903])
def test_each_kind_of_icu_is_found_under_any_kind_of_visit(read, concept_id):
    result = read(visit_detail={"visit_detail_concept_id": concept_id}, visit_occurrence={"visit_concept_id": 9202})
    assert result.stays.select("stay_id", "site", "died").rows() == [("100", "MICU", False)]


def test_icus_are_a_setting(read):
    details = {"visit_detail_concept_id": 38004207}
    with pytest.raises(IcuflowError, match=r"no ICU row in 'visit_detail'.*--icu-concepts"):
        read(visit_detail=details)
    for settings in ({"icu_concepts": "1, 38004207"}, {"icu_care_sites": ["micu"]}, {"icu_care_sites": 1}):
        assert len(read(settings=settings, visit_detail=details).stays) == 1


def test_version_5_3_has_other_names_for_the_destination(read):
    (visit,) = build_omop_tables(Records(admissions=[Admission(died=True)]))["visit_occurrence"]
    visit["discharge_to_concept_id"] = visit.pop("discharged_to_concept_id")
    assert read(visit_occurrence=[visit]).stays["died"].to_list() == [True]


def test_outcome_is_unknown_without_a_destination_or_a_table_of_deaths(read):
    assert read(death=None).stays["died"].to_list() == [None]


@pytest.mark.parametrize(
    "changes",
    [
        {"visit_occurrence": {"visit_type_concept_id": 32220}},
        {"cdm_source": [{"cdm_source_name": "x", "source_release_date": "2024-01-03"}]},
        {"settings": {"extract_time": "2024-01-03 09:00"}},
    ],
)
def test_visit_that_ends_at_the_extract_is_open(read, changes):
    stays = read(Records(admissions=[Admission(end=48)]), **changes).stays
    assert stays.select("discharge_time", "hospital_discharge_time", "died").rows() == [(None, None, None)]


@pytest.mark.parametrize(
    ("day", "stated", "expected"),
    [
        (date(2024, 1, 31), None, None),
        (date(2024, 12, 31), None, None),
        (date(2024, 2, 29), None, False),
        (date(2024, 1, 31), True, True),
    ],
)
def test_death_on_a_last_day_may_be_a_placeholder(read, day, stated, expected):
    stays = read(Records(admissions=[Admission(died=stated)], deaths=[Death(day)])).stays
    assert stays.select("died", pl.col("hospital_discharge_time").dt.day()).rows() == [(expected, 5)]


def test_times_that_are_all_midnight_are_dates(read):
    midnights = [make_measurement(3016723, 1 + index / 100, 15.5) for index in range(20)]
    events = read(measurement=[*midnights, make_measurement(3027018, 80, 15.5), make_measurement(3027018, 81)]).events
    assert events.filter(concept="creatinine")["hour"].min() == pytest.approx(39.5)
    assert events.filter(concept="heart_rate")["hour"].to_list() == [1, 15.5]


def test_times_must_agree_in_stating_a_zone(read, tmp_path):
    measurement = {"measurement_datetime": "2024-01-01T23:00+10:00"}
    with pytest.raises(IcuflowError, match=r"measurement\.csv.*time_zone"):
        tables = build_omop_tables(Records())
        tables["measurement"][0] |= measurement
        ingest("omop", write_csv_tables(tmp_path / "mixed", tables), tmp_path / "lake")
    assert read(settings={"time_zone": "Europe/Berlin"}, measurement=measurement).events["hour"].to_list() == [5.5]


@pytest.mark.parametrize(
    ("code", "value", "columns", "expected"),
    [
        (3020891, 98.6, {"unit_concept_id": 9289}, {"temperature": 37}),
        (3020564, 88.4, {}, {"creatinine": 1}),
        (3016723, 88.4, {"unit_concept_id": 8749, "unit_source_value": "x"}, {"creatinine": 1}),
        (3016723, 1, {"unit_concept_id": 0, "unit_source_value": "MG/DL"}, {"creatinine": 1}),
        (3016723, 1, {"unit_concept_id": 12345}, {}),
        (3025315, 172, {}, {}),
        (3025315, 80, {"unit_concept_id": 9529}, {"weight": 80}),
        (3004327, 20, {"unit_concept_id": 8554}, {"lymphocytes_percent": 20}),
        (3004327, 2, {"unit_concept_id": 8848}, {"lymphocytes": 2}),
        (3003282, 9, {"unit_concept_id": 8848}, {"wbc": 9}),
        (3019800, None, {"value_source_value": "<0.01"}, {"troponin_t": 0.01}),
        (3027315, 40, {}, {}),
        (0, 80, {"measurement_source_value": "8867-4"}, {"heart_rate": 80}),
        (0, 80, {}, {}),
    ],
)
def test_measurement(read, code, value, columns, expected):
    events = read(measurement=[make_measurement(code, value, **columns)]).events.drop_nans("value")
    assert dict(events.select("concept", "value").rows()) == pytest.approx(expected)


def test_laboratory_type_delays_any_concept(read):
    events = read(measurement=[make_measurement(3020716, 40, measurement_type_concept_id=32856)]).events
    assert events["known_hour"].to_list() == [5]


def test_procedures_and_drugs(read):
    drugs = [
        make_interval("drug_exposure", 1, 3, drug_concept_id=1321341, sig="0.1 mcg/kg/min"),
        make_interval("drug_exposure", 4, 5, drug_concept_id=77),
        make_interval("drug_exposure", 6, 9, drug_concept_id=1321341, drug_type_concept_id=32838),
        make_interval("drug_exposure", 7, 7, drug_concept_id=1343916),
        make_interval(
            "drug_exposure", 8, 50, drug_concept_id=0, drug_source_value="Vancomycin", drug_type_concept_id=32838
        ),
        make_interval(
            "drug_exposure", 9, 9, drug_concept_id=0, drug_source_value="Erythromycin", route_source_value="OU"
        ),
    ]
    result = read(
        drug_exposure=drugs,
        concept=[{"concept_id": 77, "concept_name": "250 ML dopamine 1.6 MG/ML Injection", "domain_id": "Drug"}],
        procedure_occurrence=[
            make_interval("procedure", 2, 20, procedure_concept_id=4230167),
            make_interval("procedure", 3, 3, procedure_concept_id=4051326),
        ],
        observation=[
            {"person_id": 1, "observation_concept_id": 3032652, "value_as_number": 9}
            | split_omop_time("observation", 2)
        ],
    )
    assert result.events.select("concept", "hour", "end_hour").rows() == [
        ("antibiotic", 8, None),
        ("dialysis", 3, 7),
        ("dopamine", 4, 5),
        ("gcs", 2, None),
        ("heart_rate", 1, None),
        ("norepinephrine", 1, 3),
        ("ventilation", 2, 20),
    ]
    assert result.get_values("norepinephrine") == [0.1]


def test_layout_of_amsterdamumcdb(read):
    patients = [Patient(index) for index in range(1, 5)]
    admissions = [Admission(0, 48, index, index) for index in range(1, 5)]
    result = read(
        Records(patients, [Death(48, 1), Death(200, 2), Death(5000, 3)], admissions, None),
        visit_occurrence={"visit_concept_id": 32037, "care_site_id": 1, "discharged_to_concept_id": 9201},
        measurement=[make_measurement(3027315, 90, hour) for hour in (1, 2)],
        specimen=[
            {"person_id": 1, "specimen_concept_id": code} | split_omop_time("specimen", hour)
            for code, hour in ((4047496, 1), (4045667, 2))
        ],
        drug_exposure=[make_interval("drug_exposure", 1, 3, drug_concept_id=1537583, sig="8 mg @ 4 mg/uur = 4 ml/uur")],
    )
    assert result.stays["died"].to_list() == [True, None, False, False]
    assert result.stays.select("site", "transferred").unique().rows() == [("MICU", False)]
    assert result.events.select("concept", "hour", "value").rows() == [("midazolam", 1, 4), ("pao2", 1, 90)]


def test_frames_keep_64_bit_ids_and_reject_floats(tmp_path):
    patient_id = -7437341330444582833
    records = Records(
        [Patient(patient_id)],
        None,
        [Admission(patient=patient_id)],
        [Unit(patient=patient_id)],
        [Event(patient=patient_id)],
    )
    frames = {name.upper(): pl.DataFrame(rows) for name, rows in build_omop_tables(records).items() if rows}
    frames = {
        name: rows.with_columns(pl.col(pl.Datetime).dt.cast_time_unit("ns").dt.replace_time_zone("UTC"))
        for name, rows in frames.items()
    }
    stays = ingest("omop", frames, tmp_path / "lake").read("stays")
    assert stays["patient_id"].to_pylist() == [str(patient_id)]
    assert stays["admit_time"].to_pylist() == [datetime(2024, 1, 1, 8, 30, tzinfo=UTC)]
    frames["MEASUREMENT"] = frames["MEASUREMENT"].cast({"person_id": pl.Float64})
    with pytest.raises(IcuflowError, match="lost digits"):
        ingest("omop", frames, tmp_path / "other")


def test_lake_stores_the_mapping_and_takes_corrections(tmp_path):
    def send(name, records, measurements, **settings):
        tables = build_omop_tables(records) | {"measurement": measurements}
        if settings:
            tables["concept"] = [{"concept_id": 3022318, "concept_name": "Heart rhythm"}]
        return ingest("omop", write_csv_tables(tmp_path / name, tables), tmp_path / "lake", append=True, **settings)

    first_rows = [make_measurement(3047181, 21, measurement_id=1), make_measurement(3022318, None)]
    first_rows += [make_measurement(3047181, 5, 2, measurement_id=index) for index in (2, 3)]  # laboratory and chart
    send("first", Records(), first_rows, mapping={"codes": {"PULSE": "heart_rate", 2000000001: "map"}})
    later_rows = [
        make_measurement(3047181, 2.1, measurement_id=1),
        make_measurement(3047181, 4, 9, measurement_id=2),
        make_measurement(0, 70, measurement_source_value="PULSE"),
        make_measurement(0, 65, measurement_source_value="x", measurement_source_concept_id=2000000001),
    ]
    lake = send("later", make_increment(), later_rows)
    (timeline,) = lake.read("timelines").to_pylist()
    assert sorted(timeline["values"]) == pytest.approx([2.1, 4, 5, 65, 70])
    assert pl.DataFrame(lake.read("quality")).filter(outcome="unmapped")["label"].to_list() == ["Heart rhythm"]


def test_records_on_object_storage(bucket, tmp_path):
    for path in write_omop(tmp_path / "records", Records()).iterdir():
        (resolve_path(bucket) / path.name).write_bytes(path.read_bytes())
    assert ingest("omop", bucket, tmp_path / "lake").manifest.present == ("heart_rate",)


@pytest.mark.cluster
def test_catalog_tables_and_an_increment_to_a_catalog_lake(spark, tmp_path):
    spark.sql("CREATE SCHEMA omop_export")
    for path in write_omop(tmp_path / "records", Records(deaths=None)).iterdir():
        rows = spark.read.csv(str(path), header=True, inferSchema=True)
        rows.write.format("parquet").saveAsTable(f"omop_export.{path.stem}")
    ingest("omop", "catalog:omop_export", "catalog:omop_lake", time_zone="UTC")
    increment = write_omop(tmp_path / "increment", make_increment(deaths=[Death(40)]))
    lake = ingest("omop", increment, "catalog:omop_lake", append=True)
    assert (lake.manifest.present, lake.read("stays")["died"].to_pylist()) == (("heart_rate",), [True])
