import pytest

from icuflow.concepts.dictionary import Concept, load_dictionary, load_topics
from icuflow.errors import IcuflowError

CONCEPTS = load_dictionary()


def make_derived_concept(name):
    return Concept.parse({"range": [0, 1], "derive": {"at": [name], "terms": [{"of": [name]}]}}, "test")


def test_there_are_at_least_130_concepts_and_each_is_defined_once():
    assert sum(map(len, load_topics().values())) == len(CONCEPTS) >= 130


def test_every_concept_is_described_and_its_normal_value_is_plausible():
    for name, concept in CONCEPTS.items():
        assert concept.description, name
        assert concept.normal is None or concept.range[0] <= concept.normal <= concept.range[1], name


def test_a_derived_concept_comes_after_its_inputs():
    names = list(CONCEPTS)
    for index, concept in enumerate(CONCEPTS.values()):
        assert set(concept.derive.inputs if concept.derive else ()) <= set(names[:index])


def test_custom_concepts_extend_or_replace_the_builtin_ones():
    infant_weight = Concept(unit="kg", range=(0.3, 20))
    concepts = load_dictionary({"weight": infant_weight, "nursing_load": Concept(range=(0, 200))})
    assert concepts["weight"] == infant_weight
    assert set(concepts) == {*CONCEPTS, "nursing_load"}
    assert load_dictionary() == CONCEPTS


@pytest.mark.parametrize(
    ("custom_concepts", "message"),
    [
        ({"Heart Rate": Concept(range=(0, 1))}, "cannot name a concept"),
        ({"index": make_derived_concept("lactat")}, "did you mean 'lactate'"),
        ({"first": make_derived_concept("second"), "second": make_derived_concept("first")}, "derived from each other"),
    ],
)
def test_invalid_custom_concepts_are_rejected(custom_concepts, message):
    with pytest.raises(IcuflowError, match=message):
        load_dictionary(custom_concepts)


@pytest.mark.parametrize(
    ("entry", "message"),
    [({"range": [5, 1]}, "minimum first"), ({"unit": "kg", "range": [1, 5], "rescue": ["mL"]}, "cannot be converted")],
)
def test_invalid_definition_is_rejected(entry, message):
    with pytest.raises(IcuflowError, match=message):
        Concept.parse(entry, "test")
