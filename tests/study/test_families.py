import subprocess
import sys
from pkgutil import resolve_name

import pytest

from icuflow.models.families.interface import Estimator, Learner
from icuflow.study.families import get_family, list_families


@pytest.mark.parametrize("name", list_families())
def test_every_family_has_an_estimator_and_either_members_or_a_learner(name):
    family = get_family(name)
    assert issubclass(resolve_name(family.estimator_path), Estimator)
    if not family.default_members:
        assert issubclass(family.load_learner(), Learner)
        assert family.load_learner().step_setting in family.settings_class.model_fields


def test_loading_a_study_and_printing_help_import_no_machine_learning_library():
    program = f"""
import sys
from contextlib import suppress
import icuflow.cli
icuflow.load_study("demo", ["models={[name for name in list_families() if not get_family(name).validates_config]}"])
with suppress(SystemExit):
    icuflow.cli.main(["--help"])
assert not sys.modules.keys() & {{"xgboost", "sklearn"}}
"""
    subprocess.run([sys.executable, "-c", program], check=True)
