import pytest
from mlflow import MlflowClient

from icuflow.study.loading import load_study
from icuflow.tracking.records import FittedModel, StudyData, ValidatedModel
from tests.builders import DICTIONARY
from tests.serving.packages import FEATURES, OBSERVED_CONCEPTS, fit_heart_rate_package


@pytest.fixture
def study(request):
    """A study that is named after its test, so that tests can share a store."""
    name = request.node.name.removeprefix("test_").replace("[", "_").replace("]", "")[:60]
    models = [{"family": "xgboost", "settings": {"trees": 10}}]
    return load_study({"name": name, "features": FEATURES, "outcome": {"lookaheads": ["12h", "24h"]}, "models": models})


@pytest.fixture(scope="session")
def package():
    return fit_heart_rate_package()


@pytest.fixture(scope="session")
def study_data(package):
    versions = {"timelines": 3, "features_1": 0}
    return StudyData("/data/lake", versions, package.manifest.definition, DICTIONARY, OBSERVED_CONCEPTS, generated=True)


@pytest.fixture(scope="session")
def make_validated(package):
    def make_validated_model(lookahead="24h", sites=("MICU",)):
        folds = {site: FittedModel(package.model, {"auroc": 0.7, "brier": float("nan")}) for site in sites}
        final = FittedModel(package.model, {"auroc": 0.8, "brier": 0.1}, {"trees": 10})
        return ValidatedModel("xgboost", lookahead, final, folds)

    return make_validated_model


@pytest.fixture
def client(tracking):
    return MlflowClient(tracking)
