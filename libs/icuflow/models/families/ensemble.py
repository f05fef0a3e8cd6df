"""The mean log-odds of several models, each with its own preprocessing.

The family has no learner: `icuflow.training.pipeline` fits each member separately.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from icuflow.models.families.interface import Estimator
from icuflow.models.preprocessing import PREPROCESSING_FILE, Preprocessor
from icuflow.study.families import get_family

_MEMBERS_FILE = "members.json"


class EnsembleMember(NamedTuple):
    """One fitted member. Its preprocessor indexes the columns of the ensemble's input."""

    family: str
    preprocessor: Preprocessor
    estimator: Estimator


@dataclass(frozen=True)
class EnsembleModel(Estimator):
    """The unweighted mean of the members' raw outputs."""

    members: tuple[EnsembleMember, ...]

    def predict_raw(self, matrix: np.ndarray) -> np.ndarray:
        outputs = [estimator.predict_raw(preprocessor.transform(matrix)) for _, preprocessor, estimator in self.members]
        return np.mean(outputs, axis=0)

    def compute_contributions(self, matrix: np.ndarray) -> np.ndarray:
        """Average the members' SHAP values, which is exact because SHAP values are linear in the model."""
        total = np.zeros((len(matrix), matrix.shape[1] + 1))
        for _, preprocessor, estimator in self.members:
            contributions = estimator.compute_contributions(preprocessor.transform(matrix))
            total[:, [*preprocessor.kept_indices, -1]] += contributions
        return total / len(self.members)

    def list_requirements(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(item for member in self.members for item in member.estimator.list_requirements()))

    def to_files(self) -> dict[str, bytes]:
        files = {_MEMBERS_FILE: json.dumps([member.family for member in self.members]).encode()}
        for index, (_, preprocessor, estimator) in enumerate(self.members):
            member_files = {PREPROCESSING_FILE: preprocessor.to_bytes(), **estimator.to_files()}
            files |= {f"member{index}_{name}": content for name, content in member_files.items()}
        return files

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        members = []
        for index, family in enumerate(json.loads(files[_MEMBERS_FILE])):
            prefix = f"member{index}_"
            member_files = {name.removeprefix(prefix): files[name] for name in files if name.startswith(prefix)}
            preprocessor = Preprocessor.from_bytes(member_files[PREPROCESSING_FILE])
            members.append(EnsembleMember(family, preprocessor, get_family(family).load_estimator(member_files)))
        return cls(tuple(members))
