import polars as pl
import pytest

from icuflow.cleaning.stay_attributes import classify_mimic_admission_type, flag_diagnoses_by_code


@pytest.mark.parametrize(
    ("version", "code", "expected"),
    [
        (9, "486", {"pneumonia"}),
        (9, "4870", {"pneumonia", "viral_pneumonia", "influenza"}),
        (9, "4871", {"influenza"}),
        (10, "J12.82", {"pneumonia", "viral_pneumonia", "covid19"}),
        (10, "u071", {"covid19"}),
        (9, "042", {"aids"}),
        (9, "1991", {"metastatic_cancer", "malignancy"}),
        (9, "1992", {"malignancy"}),
        (10, "J45909", {"asthma"}),
        (9, "V420", {"renal_disease", "immunocompromise"}),
        (10, "V420", set()),  # a road accident
        (9, "15", set()),
    ],
)
def test_codes_match_as_prefixes_within_their_icd_version(version, code, expected):
    groups = flag_diagnoses_by_code(pl.DataFrame({"id": ["a"], "icd_version": [version], "icd_code": [code]}), "id")
    assert {name for name, is_match in groups.drop("id").row(0, named=True).items() if is_match} == expected


def test_an_admission_has_one_row_whatever_its_number_of_codes():
    diagnoses = pl.DataFrame({"id": ["a", "a", "b"], "icd_version": "9", "icd_code": ["486", "25000", "25000"]})
    groups = flag_diagnoses_by_code(diagnoses, "id").sort("id")
    assert groups.select("id", "pneumonia", "diabetes").rows() == [("a", True, True), ("b", False, True)]


@pytest.mark.parametrize(
    ("stated_type", "service", "expected"),
    [
        ("ELECTIVE", "CSURG", "scheduled_surgical"),
        ("EW EMER.", "ORTHO", "unscheduled_surgical"),
        ("ELECTIVE", "MED", "medical"),
        ("URGENT", None, None),
    ],
)
def test_admission_type_follows_the_first_service(stated_type, service, expected):
    assert pl.select(classify_mimic_admission_type(pl.lit(stated_type), pl.lit(service, pl.String))).item() == expected
