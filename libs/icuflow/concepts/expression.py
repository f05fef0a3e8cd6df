"""Expressions over concepts. Python's parser reads them, and only the nodes listed here are interpreted, with NumPy.

A value is a float: NaN is missing, and infinity is an unknown dose, of which only the positive sign is known.
"""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from itertools import pairwise

import numpy as np

from icuflow.errors import format_unknown_name

MAX_EXPRESSION_LENGTH = 2000
MAX_EXPRESSION_DEPTH = 100

_MAX_MAGNITUDE = float(np.finfo(np.float32).max)
_SYNTAX_HINT = "Use numbers, concept names, + - * / **, comparisons, and, or, not, and `a if condition else b`."

type _Values = Mapping[str, np.ndarray]
type _Evaluator = Callable[[_Values], np.ndarray]


@dataclass(frozen=True)
class Expression:
    """A parsed expression."""

    names: tuple[str, ...]
    """The distinct variables, in order of appearance."""
    is_condition: bool
    """Whether its outermost operator is a comparison, `and`, `or` or `not`."""
    _evaluator: _Evaluator

    def evaluate_values(self, values: _Values) -> np.ndarray:
        """Return the result for each row of `values`, which has a float64 array for each of `names`."""
        with np.errstate(all="ignore"):
            return self._evaluator(values)


@lru_cache(maxsize=1024)
def parse_expression(text: str) -> Expression:
    """Parse `text`. Raise ValueError if it is malformed, exceeds a limit or uses unsupported syntax."""
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise ValueError(f"the expression has {len(text):,} characters; the limit is {MAX_EXPRESSION_LENGTH:,}.")
    text = " ".join(text.split())
    if "#" in text:
        raise ValueError(f"an expression cannot contain '#'. {_SYNTAX_HINT}")
    try:
        tree = ast.parse(text, mode="eval").body
    except SyntaxError as error:
        position = f" at character {error.offset}" if error.offset else ""
        raise ValueError(f"'{text}' has a syntax error{position}. {_SYNTAX_HINT}") from None
    except (RecursionError, MemoryError):
        raise ValueError(f"the expression is nested more than {MAX_EXPRESSION_DEPTH} levels deep.") from None
    compiler = _Compiler()
    evaluator = compiler.compile_node(tree, 0)
    is_condition = isinstance(tree, ast.Compare | ast.BoolOp) or isinstance(getattr(tree, "op", None), ast.Not)
    return Expression(tuple(compiler.names), is_condition, evaluator)


def _apply_numeric(function: Callable[..., np.ndarray], *operands: np.ndarray) -> np.ndarray:
    """Return `function` of `operands`, with NaN where one is not finite or the result overflows float32."""
    result = function(*operands)
    is_valid = reduce(np.logical_and, map(np.isfinite, operands), np.abs(result) <= _MAX_MAGNITUDE)
    if is_valid.all():
        return result
    result = np.where(is_valid, result, np.nan)
    if function in (np.add, np.multiply, np.divide, np.power):
        left, right = operands
        is_positive = (left >= 0) & (right >= 0) if function is np.add else (left > 0) & (right > 0)
        result = np.where(is_positive & (np.isinf(left) | np.isinf(right)), np.inf, result)
    return result


def _compare_values(function: np.ufunc, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    # Compare as float32, as scores do, or 100.4 °F would be above 38 °C after its conversion.
    result = function(left.astype(np.float32), right.astype(np.float32)).astype(np.float64)
    is_decided = np.isfinite(left) & np.isfinite(right)
    if is_decided.all():
        return result
    is_decided = is_decided | (np.isinf(left) & (right <= 0)) | (np.isinf(right) & (left <= 0))
    return np.where(is_decided, result, np.nan)


def _convert_to_truth(values: np.ndarray) -> np.ndarray:
    return np.abs(np.sign(values))


def _negate_condition(values: np.ndarray) -> np.ndarray:
    return 1 - _convert_to_truth(values)


def _combine_conditions(dominant_value: float, *operands: np.ndarray) -> np.ndarray:
    """Three-valued logic: `dominant_value`, 0 for `and` and 1 for `or`, overrides a missing operand."""
    truths = [_convert_to_truth(operand) for operand in operands]
    is_dominated = reduce(np.logical_or, (truth == dominant_value for truth in truths))
    return np.where(is_dominated, dominant_value, reduce(np.minimum, truths))


def _select_values(condition: np.ndarray, if_true: np.ndarray, if_false: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(condition), np.nan, np.where(condition != 0, if_true, if_false))


def _coalesce_values(*operands: np.ndarray) -> np.ndarray:
    return reduce(lambda first, second: np.where(np.isnan(first), second, first), operands)


_ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}
_COMPARISONS: dict[type, np.ufunc] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_UNARY_OPERATORS: dict[type, Callable[..., np.ndarray]] = {
    ast.UAdd: np.positive,
    ast.USub: partial(_apply_numeric, np.negative),
    ast.Not: _negate_condition,
}
_FUNCTIONS: dict[str, tuple[Callable[..., np.ndarray], int | None]] = {
    "abs": (np.abs, 1),
    "sqrt": (partial(_apply_numeric, np.sqrt), 1),
    "exp": (partial(_apply_numeric, np.exp), 1),
    "log": (partial(_apply_numeric, np.log), 1),
    "log10": (partial(_apply_numeric, np.log10), 1),
    "min": (partial(_apply_numeric, lambda *operands: reduce(np.minimum, operands)), None),
    "max": (partial(_apply_numeric, lambda *operands: reduce(np.maximum, operands)), None),
    "where": (_select_values, 3),
    "coalesce": (_coalesce_values, None),
    "is_missing": (lambda values: np.isnan(values).astype(np.float64), 1),
}
"""Each function and its argument count; None means two or more."""
_OPERATOR_HINTS: dict[type, str] = {
    ast.BitAnd: "Write `and` for &.",
    ast.BitOr: "Write `or` for |.",
    ast.Invert: "Write `not` for ~.",
    ast.BitXor: "Write ** for a power.",
}


def _bind_operands(function: Callable[..., np.ndarray], *operands: _Evaluator) -> _Evaluator:
    return lambda values: function(*(operand(values) for operand in operands))


class _Compiler:
    """Converts a syntax tree to nested closures, and collects its variables in `names`."""

    def __init__(self) -> None:
        self.names: dict[str, None] = {}

    def compile_node(self, node: ast.expr, depth: int) -> _Evaluator:
        """Return the evaluator of `node`, which has `depth` ancestors."""
        if depth > MAX_EXPRESSION_DEPTH:
            raise ValueError(f"the expression is nested more than {MAX_EXPRESSION_DEPTH} levels deep.")
        match node:
            case ast.Constant(value=int() | float() as number):
                if not number <= _MAX_MAGNITUDE:
                    raise ValueError(f"a number exceeds the limit of {_MAX_MAGNITUDE:.1e}.")
                constant = np.array(float(number))
                return lambda _: constant
            case ast.Name(id=name):
                self.names[name] = None
                return lambda values: values[name]
            case ast.Compare(left, operators, comparators) if all(type(item) in _COMPARISONS for item in operators):
                operands = [self.compile_node(operand, depth + 1) for operand in (left, *comparators)]
                return _bind_operands(partial(_compare_chain, [_COMPARISONS[type(op)] for op in operators]), *operands)
        function, children = _resolve_operation(node)
        return _bind_operands(function, *(self.compile_node(child, depth + 1) for child in children))


def _compare_chain(functions: list[np.ufunc], *operands: np.ndarray) -> np.ndarray:
    results = [_compare_values(function, *pair) for function, pair in zip(functions, pairwise(operands), strict=True)]
    return results[0] if len(results) == 1 else _combine_conditions(0.0, *results)


def _resolve_operation(node: ast.expr) -> tuple[Callable[..., np.ndarray], list[ast.expr]]:
    """Return the function that computes `node`, and its operands. Raise ValueError for an unsupported node."""
    match node:
        case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
            return partial(_apply_numeric, _ARITHMETIC[type(operator)]), [left, right]
        case ast.UnaryOp(unary_operator, operand) if type(unary_operator) in _UNARY_OPERATORS:
            return _UNARY_OPERATORS[type(unary_operator)], [operand]
        case ast.BoolOp(boolean_operator, operands):
            return partial(_combine_conditions, float(isinstance(boolean_operator, ast.Or))), operands
        case ast.IfExp(condition, if_true, if_false):
            return _select_values, [condition, if_true, if_false]
        case ast.Call(ast.Name(id=name), arguments, []):
            if name not in _FUNCTIONS:
                raise ValueError(format_unknown_name("function", name, _FUNCTIONS))
            function, argument_count = _FUNCTIONS[name]
            if len(arguments) != (argument_count or max(len(arguments), 2)):
                raise ValueError(f"{name}() takes {argument_count or '2 or more'} argument(s); got {len(arguments)}.")
            return function, arguments
    hint = _OPERATOR_HINTS.get(type(getattr(node, "op", None)), _SYNTAX_HINT)
    text = ast.unparse(node) if sum(1 for _ in ast.walk(node)) < MAX_EXPRESSION_DEPTH else type(node).__name__
    raise ValueError(f"`{text}` is not supported. {hint}")
