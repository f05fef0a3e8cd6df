import pytest

from icuflow.errors import IcuflowError
from icuflow.study.validation import Validation


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"scheme": "kfold"}, "did you mean 'k_fold'"),
        ({"share": 0.2}, "`share` goes with the scheme holdout"),
        ({"scheme": "external"}, "needs `external"),
        ({"external": {}}, "another `lake`, another `cohort`"),
        ({"scheme": "external", "external": {"lake": "x", "models": "best"}}, "needs an internal validation"),
        ({"scheme": "holdout", "by": "site", "share": 0.2, "values": ["a"]}, "only one of"),
        ({"scheme": "holdout", "since": "2020-01-01"}, "needs `by: admit_time`"),
        ({"scheme": "holdout", "values": ["a"]}, "needs `by: site`"),
    ],
)
def test_keys_that_would_be_ignored_or_contradict_each_other_are_rejected(document, message):
    with pytest.raises(IcuflowError, match=message):
        Validation.parse(document, "study")
