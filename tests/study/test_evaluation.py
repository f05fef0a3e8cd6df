from datetime import date

import pytest

from icuflow.errors import IcuflowError
from icuflow.study.evaluation import Evaluation


def test_subgroups_are_names_or_have_cuts_and_round_trip_through_json():
    subgroups = ["sex", {"attribute": "age", "cuts": [0, 65]}, {"attribute": "admit_time", "cuts": [date(2020, 8, 1)]}]
    settings = Evaluation.parse({"subgroups": subgroups}, "study")
    assert [subgroup.cuts for subgroup in settings.subgroups] == [(), (0, 65), (date(2020, 8, 1),)]
    assert Evaluation.parse(settings.model_dump(mode="json"), "run") == settings


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"interval": "percentile-t"}, "did you mean 'percentile_t'"),
        ({"subgroups": [{"attribute": "age", "cuts": list(range(51))}]}, "cuts: give a list of up to 50 numbers"),
        ({"resamples": 10**7}, "resamples: Input should be less than or equal to 100000"),
        ({"before_endpoint": {"step": "1m", "until": "30d"}}, "between 1 and 500 times 'step'"),
    ],
)
def test_invalid_settings_are_rejected(document, message):
    with pytest.raises(IcuflowError, match=message):
        Evaluation.parse(document, "study")
