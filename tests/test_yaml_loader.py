import pyarrow as pa
import pytest

from icuflow.cohort.inclusion import evaluate_admission_criteria
from icuflow.errors import IcuflowError
from icuflow.settings import read_yaml
from icuflow.sources.table.mapping import load_mapping
from icuflow.study.loading import load_study
from icuflow.yaml_loader import parse_yaml


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[NO, yes, on, 010, 1:30, 0x1F, 1_2, 1E5, =]", ["NO", "yes", "on", "010", "1:30", "0x1F", "1_2", "1E5", "="]),
        ("[TRUE, false, null, 10, 1_000, -1.5, 1e-3, 1.0e+3]", [True, False, None, 10, 1000, -1.5, 0.001, 1000.0]),
        (
            "{NO: a, 010: b, 8: c, 1.50: d, true: e, null: f}",
            dict(zip(["NO", "010", "8", "1.50", "true", "null"], "abcdef", strict=True)),
        ),
        ("“site”: [“MICU”, ‘010’, O’Neill]", {"site": ["MICU", "010", "O’Neill"]}),
        ("a: &base {x: 1, y: 1}\nb: {<<: *base, y: 2}", {"a": {"x": 1, "y": 1}, "b": {"x": 1, "y": 2}}),
    ],
)
def test_only_unambiguous_scalars_are_converted(text, expected):
    assert parse_yaml(text) == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_byte_order_mark_and_crlf_are_accepted(tmp_path, encoding):
    (tmp_path / "a.yaml").write_bytes("unit: µg\r\n".encode(encoding))
    assert read_yaml(tmp_path / "a.yaml") == {"unit": "µg"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1: a\n'1': b", "'1' is given twice.*line 2"),
        (b"a:\n\tb: 1", "not tabs"),
        (b"text: {low: 0,5}", "decimals with a point"),
        (b"values: {dead:true}", "space after each colon"),
        (b"*: false", "Quote text"),
        (b"since: 2023-31-01", "not a valid date"),
        ("mark: [“,”]".encode(), "straight quotes"),
        ("a:\n\N{NO-BREAK SPACE} b: 1".encode(), "no-break space"),
        ("unit: µg".encode("windows-1252"), "as UTF-8"),
    ],
)
def test_invalid_yaml_is_an_error_with_a_remedy(tmp_path, content, message):
    (tmp_path / "a.yaml").write_bytes(content)
    with pytest.raises(IcuflowError, match=message):
        read_yaml(tmp_path / "a.yaml")


def test_yes_and_no_are_booleans_only_where_one_is_expected():
    features = (
        "features=[{concepts: [sbp], window: 6h, statistics: [mean], carry_forward: no}, {chronic_conditions: yes}]"
    )
    study = load_study("demo", ["cohort={first_stay_only: yes, where: {site: [NO, 010, micu], flag: yes}}", features])
    assert (study.cohort.first_stay_only, study.features[0].carry_forward, study.features[1].chronic_conditions) == (
        True,
        False,
        True,
    )
    stays = pa.table({"site": ["NO", "010", "MICU", "8"], "flag": [True, False] * 2, "stay_number": [1] * 4})
    _, site, flag = (is_met.tolist() for _, is_met in evaluate_admission_criteria(study.cohort, stays))
    assert (site, flag) == ([True, True, True, False], [True, False] * 2)


def test_durations_accept_spaces_and_unit_words():
    study = load_study("demo", ["outcome.lookaheads=[24 h, 48H, 3 Days]"])
    assert study.outcome.lookaheads == ("24h", "48h", "3d")
    with pytest.raises(IcuflowError, match="minutes or months"):
        load_study("demo", ["outcome.lookaheads=[6M]"])


def test_mapping_keys_for_known_columns_ignore_case():
    mapping = load_mapping({"stays": {"columns": {"Death Time": "Tod", "Ward": "W"}, "values": {"SEX": {"1": "M"}}}})
    assert (list(mapping.stays.columns), list(mapping.stays.values)) == (["death_time", "Ward"], ["sex"])


def test_empty_mapping_file_is_an_error(tmp_path):
    (tmp_path / "a.yaml").touch()
    with pytest.raises(IcuflowError, match="is empty"):
        load_mapping(tmp_path / "a.yaml")
