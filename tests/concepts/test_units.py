import pytest
from hypothesis import given
from hypothesis import strategies as st

from icuflow.concepts.dictionary import load_dictionary
from icuflow.concepts.units import find_unit_conversion

CONCEPTS = load_dictionary()


@pytest.mark.parametrize(
    ("concept", "value", "unit", "expected"),
    [
        ("glucose", 100, "MG/DL", 100),
        ("glucose", 1, "g / l", 100),
        ("glucose", 5, "mmol/L", 90.08),
        ("creatinine", 88.4, "umol/l", 1),
        ("creatinine", 88.4, "μmol/L", 1),
        ("creatinine", 0.0884, "mmol/L", 1),
        ("bilirubin", 17.1, "µmol/L", 1),
        ("bun", 7, "mmol/L", 19.6),
        ("sodium", 140, "mEq/L", 140),
        ("ionized_calcium", 4.008, "mg/dL", 1),
        ("ammonia", 100, "mcg/dL", 58.72),
        ("hemoglobin", 120, "g/L", 12),
        ("hematocrit", 0.4, "L/L", 40),
        ("platelets", 200, "K/uL", 200),
        ("platelets", 200, "x10^3/µL", 200),
        ("platelets", 200, "10⁹/L", 200),
        ("platelets", 200, "10*9/L", 200),
        ("platelets", 200, "G/L", 200),
        ("platelets", 200_000, "/mm3", 200),
        ("pao2", 10, "kPa", 75.006),
        ("pao2", 80, "mm[Hg]", 80),
        ("temperature", 98.6, "Deg. F", 37),
        ("temperature", 37, "℃", 37),
        ("temperature", 310.15, "K", 37),
        ("heart_rate", 60, "beats per minute", 60),
        ("weight", 100, "lbs.", 45.359),
        ("vasopressin", 2.4, "units/hour", 0.04),
        ("norepinephrine", 0.006, "mg/kg/h", 0.1),
        ("d_dimer", 0.5, "mg/L FEU", 500),
        ("gcs", 15, "points", 15),
    ],
)
def test_unit_spellings_are_converted(concept, value, unit, expected):
    conversion = CONCEPTS[concept].find_conversion(unit)
    assert value * conversion.scale + conversion.offset == pytest.approx(expected, rel=1e-4)
    assert not conversion.per_weight


@pytest.mark.parametrize(
    ("concept", "unit"),
    [
        ("glucose", "furlongs"),
        ("glucose", "%"),
        ("albumin", "mmol/L"),
        ("wbc", "mg/dL"),
        ("wbc", "%"),
        ("norepinephrine", "mL/h"),
        ("temperature", "degrees"),
        ("sodium", "mEq"),
    ],
)
def test_inconvertible_unit_has_no_conversion(concept, unit):
    assert CONCEPTS[concept].find_conversion(unit) is None


def test_rate_per_patient_requires_the_weight():
    conversion = CONCEPTS["norepinephrine"].find_conversion("mg/h")
    assert conversion.per_weight
    assert conversion.scale == pytest.approx(1000 / 60)


CONCENTRATIONS = st.builds("{}/{}".format, st.sampled_from(["g", "mg", "µg", "ng"]), st.sampled_from(["L", "dL", "mL"]))


@given(CONCENTRATIONS, CONCENTRATIONS, CONCENTRATIONS)
def test_conversion_is_transitive(first, second, third):
    indirect_scale = find_unit_conversion(first, second).scale * find_unit_conversion(second, third).scale
    assert indirect_scale == pytest.approx(find_unit_conversion(first, third).scale)
