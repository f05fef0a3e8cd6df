"""The formula of a derived concept."""

from typing import Literal

import numpy as np
from pydantic import Field, FiniteFloat

from icuflow.concepts.expression import parse_expression
from icuflow.durations import Duration
from icuflow.settings import Settings


class Term(Settings):
    """weight × the product of `of` ÷ the product of `per`."""

    of: tuple[str, ...] = Field(min_length=1)
    per: tuple[str, ...] = ()
    weight: FiniteFloat = 1


class Derivation(Settings):
    """A sum of terms, evaluated at the time of each event of the `at` concepts from the last value of each input."""

    at: tuple[str, ...] = Field(min_length=1)
    terms: tuple[Term, ...] = Field(min_length=1)
    within: Duration | None = None
    """The maximum age of an input. By default there is no limit."""
    missing: Literal["skip", "zero"] = "skip"
    """With `skip`, every input is needed. With `zero`, a term is 0 if one of its `of` inputs is absent or 0."""
    flag: bool = False
    """Convert a positive sum to 1 and any other sum to 0."""

    @property
    def inputs(self) -> tuple[str, ...]:
        """The distinct concepts that the formula reads."""
        return tuple(dict.fromkeys([*self.at, *(name for term in self.terms for name in term.of + term.per)]))

    def evaluate_values(self, values: np.ndarray) -> np.ndarray:
        """Return the result for each column of `values`, which has a row for each of `inputs`. NaN is missing."""
        # A concept's name can be a Python keyword, so the expressions use generated names.
        names = {name: f"x{index}" for index, name in enumerate(self.inputs)}
        variables, total = dict(zip(names.values(), values, strict=True)), np.zeros(values.shape[1])
        for term in self.terms:
            factors = [names[name] for name in term.of]
            text = " / ".join([" * ".join([repr(term.weight), *factors]), *(names[name] for name in term.per)])
            if self.missing == "zero":
                text = f"{text} if {' and '.join(f'coalesce({name}, 0)' for name in factors)} else 0"
            total = parse_expression(f"total + ({text})").evaluate_values(variables | {"total": total})
        return parse_expression("total > 0").evaluate_values({"total": total}) if self.flag else total
