from random import Random

import mlflow.pyfunc
import pytest

from icuflow.errors import IcuflowError
from icuflow.tracking.flavor import fetch_model, save_model
from tests.lake.damage import DAMAGE_KINDS, damage_temporarily, delete_file, flip_bit, truncate_file
from tests.released.archives import extract_archive


@pytest.fixture(scope="module")
def released_models(tmp_path_factory):
    return extract_archive("models", tmp_path_factory.mktemp("models"))


@pytest.mark.parametrize("family", ["xgboost", "points", "mlp", "ensemble"])
def test_any_damage_to_a_model_file_is_an_error(released_models, tmp_path, family):
    package, random = fetch_model(str(released_models / family)).package, Random(0)
    save_model(package, tmp_path / "model")
    assert fetch_model(str(tmp_path / "model")).package.compute_digest() == package.compute_digest()
    for name in package.files:
        for damage in DAMAGE_KINDS:
            with (
                damage_temporarily(tmp_path / "model/data/icuflow" / name, damage, random),
                pytest.raises(IcuflowError, match=f"damaged: its file {name}|{name} is missing or damaged"),
            ):
                fetch_model(str(tmp_path / "model"))
    flip_bit(tmp_path / "model/data/icuflow/checksums.json", random)
    with pytest.raises(IcuflowError, match="damaged"):
        mlflow.pyfunc.load_model(str(tmp_path / "model"))


def test_truncated_or_missing_file_without_checksum_is_an_error(released_models):
    for path in sorted(released_models.glob("*/data/icuflow/*")):
        if path.suffix == ".txt":  # a printable copy, which is not loaded
            continue
        for damage in (truncate_file, delete_file):
            with damage_temporarily(path, damage, Random(0)), pytest.raises(IcuflowError, match="damaged"):
                fetch_model(str(path.parents[2]))
