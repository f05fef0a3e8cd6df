"""The consortium's value lists (mCIDE), and its generated records in both versions."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import icuflow
from icuflow.concepts.dictionary import load_dictionary
from icuflow.sources.clif.admissions import PROCEDURE_LOCATIONS
from icuflow.sources.clif.codes import load_clif_codes
from icuflow.sources.clif.stays import LIVE_DISCHARGES
from tests.sources.reading import read_source

CATEGORY_FILES = {
    "vitals": ("clif_vitals_categories", set()),
    "labs": ("clif_lab_categories", {"bilirubin_total", "glucose_serum", "glucose_fingerstick"}),
    "patient_assessments": ("clif_patient_assessment_categories", {"gcs_verbal_untestable"}),
    "airway": ("clif_airway_categories", set()),
    "medication_admin_continuous": ("clif_medication_admin_continuous_med_categories", {"angiotensin", "insulin"}),
    "medication_admin_intermittent": ("clif_medication_admin_intermittent_med_categories", set()),
    "output": ("clif_output_categories", {"flush_irrigation_urine"}),
    "invasive_hemodynamics": (
        "clif_invasive_hemodynamics_measure_categories",
        {"cardiac_output_thermodilution", "cardiac_output_fick"},
    ),
}
"""For each table: its value list, and the codes that come from version 2.1 or from the reader."""


@pytest.fixture(scope="module")
def read_list(real_data):
    return lambda name: pl.read_csv(next((real_data / "clif-mcide").rglob(f"{name}.csv")), infer_schema=False)


@pytest.mark.parametrize("table", CATEGORY_FILES)
def test_codes_are_categories(read_list, table):
    name, other_codes = CATEGORY_FILES[table]
    load_clif_codes()[table].validate_rules(load_dictionary())
    assert set(load_clif_codes()[table].codes) - set(read_list(name).to_series()) == other_codes


def test_laboratory_units_are_the_reference_units_in_blood(read_list):
    rows = read_list("clif_lab_categories").filter(pl.col("lab_specimen_category").str.contains("plasma_blood"))
    units = set(rows.select("lab_category", "reference_unit").rows())
    codes = load_clif_codes()["labs"].codes
    mapped_units = {(code, rules[0].unit or "(no units)") for code, rules in codes.items()}
    assert {code for code, _ in mapped_units - units} == CATEGORY_FILES["labs"][1]
    assert not {code for code, _ in units if code in load_dictionary() and code not in codes}


def test_every_destination_device_mode_and_urine_category_has_a_rule(read_list):
    def list_categories(name):
        return set(read_list(name).to_series())

    destinations = list_categories("clif_hospitalization_discharge_categories")
    assert destinations ^ set(LIVE_DISCHARGES) == {"expired", "still_admitted", "missing"}
    assert set(PROCEDURE_LOCATIONS) < list_categories("clif_adt_location_categories")
    codes = load_clif_codes()["respiratory_support"].codes
    for rule in codes["device_category"]:
        assert set(rule.text) ^ list_categories("clif_respiratory_support_device_categories") <= {"other", "oxygen"}
    modes = list_categories("clif_respiratory_support_mode_categories")
    assert set(codes["mode_category"][0].text) ^ modes == {"other", "mask"}
    (rule,) = load_clif_codes()["renal_replacement_therapy"].codes["mode_category"]
    assert all(map(rule.lookup_text_value, list_categories("clif_renal_replacement_therapy_mode_categories")))
    for category in read_list("clif_output_categories").filter(output_group="urine").to_series():
        assert load_clif_codes()["output"].codes[category][0].concept == "urine_output"


def test_antibiotics_are_the_antibacterial_drugs_that_qualify_for_sepsis(read_list):
    rows = read_list(CATEGORY_FILES["medication_admin_intermittent"][0])
    antibiotics = set(filter(load_clif_codes()["medication_admin_intermittent"].get_rules, rows["med_category"]))
    qualifying_drugs = set(rows.filter(med_group="cms_sepsis_qualifying_antibiotics")["med_category"])
    assert antibiotics <= qualifying_drugs
    other_drugs = pl.Series(sorted(qualifying_drugs - antibiotics))
    antiviral_or_antifungal = "vir|azole|fungin|amphotericin|foscarnet|nystatin|terbinafine"
    assert other_drugs.filter(~other_drugs.str.contains(antiviral_or_antifungal)).to_list() == ["fidaxomicin"]


def test_both_versions_give_the_same_stays_and_events(real_data):
    old, new = (read_source("clif", real_data / "clif-synthetic" / version) for version in ("2.1", "3.0"))
    assert_frame_equal(old.stays, new.stays)
    assert len(new.stays) > 80
    assert not old.row_counts.unknown_units + new.row_counts.unknown_units
    # Only the files of 3.0 have these analytes, drains and airways, and valid hemodynamic categories.
    additions = ["hematocrit", "fibrinogen", "d_dimer", "bnp", "nt_probnp", "triglycerides", "chest_tube_output"]
    additions += ["ultrafiltrate", "dialysis", "ventilation", *load_clif_codes()["invasive_hemodynamics"].concepts]
    expected, events = (result.events.filter(~pl.col("concept").is_in(additions)) for result in (old, new))
    assert events["concept"].n_unique() > 80
    assert_frame_equal(events, expected)
    assert old.events.join(new.events, on=old.events.columns, how="anti", nulls_equal=True).is_empty()


@pytest.mark.parametrize("version", ["2.1", "3.0"])
def test_synthetic_records_are_ingested(real_data, tmp_path, version):
    lake = icuflow.ingest("clif", real_data / "clif-synthetic" / version, lake=tmp_path / "lake")
    concepts = set(pl.DataFrame(lake.read("timelines"))["concepts"].explode())
    assert {"gcs", "pf_ratio", "urine_output", "vasopressors", "ventilation", "dialysis", "antibiotic"} <= concepts
