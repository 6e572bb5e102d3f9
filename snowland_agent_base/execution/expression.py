"""Arithmetic that a model may write: parsed, checked against a short list of forms, never executed."""

import ast
import math
import operator
import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from ..core.errors import InputError
from ..tools import tool

MAX_LENGTH = 2_000
MAX_NESTING = 50
MAX_TERMS = 400
MAX_BITS = 4_096


class ExpressionError(InputError):
    """An expression is not allowed, too large, or has no value."""


def _power(base: float, exponent: float) -> object:
    if isinstance(base, int) and abs(base) > 1 and exponent * math.log2(abs(base)) > MAX_BITS:
        raise OverflowError
    return base**exponent


def _round(value: float, digits: int | None = None) -> object:
    if digits is not None and abs(digits) > 100:
        raise OverflowError
    return round(value, digits)


_ARITHMETIC: dict[type, Callable[..., object]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
}
_COMPARISONS: dict[type, Callable[..., bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[..., object]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "round": _round,
    "pow": _power,
    **{n: getattr(math, n) for n in ("sqrt", "floor", "ceil", "log", "log10", "exp", "sin", "cos", "tan")},
}
CONSTANTS = {"pi": math.pi, "e": math.e}
_FORMS = (ast.Constant, ast.Name, ast.Load, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Call)
_ALLOWED = {*_FORMS, ast.BoolOp, ast.And, ast.Or, *_ARITHMETIC, *_COMPARISONS}
_SIGNS = str.maketrans({"×": "*", "÷": "/", "−": "-", "^": "**", "²": "**2", "³": "**3", "\n": " "})
_QUOTED = re.compile(r"""('[^'\\]*'|"[^"\\]*")""")

# Python's parser warns about `1if` and '\d', also inside an f-string, and a warning cannot be silenced for
# one thread alone. So it sees only text that is made of these.
_PLAIN_TOKENS = re.compile(
    r"""(?:
        (?P<quote>['"]) (?!(?P=quote){2}) (?: (?!(?P=quote))[^\\] | \\[\\'"abfnrtvxuUN] )*+ (?P=quote)
      | (?> 0[xX][\da-fA-F_]+ | 0[oObB][\d_]+ | \d[\d_]* \.? [\d_]* (?:[eE][+-]?\d[\d_]*)? ) (?!\w)
      | (?![bBfFrRtTuU]{1,2}['"]) [^\W\d]\w*+
      | [^\w'"\#\\]
    )*""",
    re.VERBOSE,
)


@lru_cache(maxsize=256)
def parse_expression(text: str) -> ast.expr:
    """Check an expression without evaluating it."""
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"The expression is longer than {MAX_LENGTH:,} characters.")
    pieces = _QUOTED.split(text)  # Quoted text stays as it is, or it would no longer equal the data.
    pieces[::2] = [unicodedata.normalize("NFKC", piece.translate(_SIGNS)) for piece in pieces[::2]]
    source = "".join(pieces).strip()
    depth = 0
    for character in "".join(pieces[::2]):
        depth += (character == "(") - (character == ")")
        if depth > MAX_NESTING:
            raise ExpressionError(f"The expression is nested more than {MAX_NESTING} deep.")
    try:
        if not _PLAIN_TOKENS.fullmatch(source):
            raise SyntaxError
        tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ExpressionError(f"{text[:80]!r} is not a valid expression.") from None
    nodes = list(ast.walk(tree))
    if sum(isinstance(node, ast.expr) for node in nodes) > MAX_TERMS:
        raise ExpressionError(f"The expression has more than {MAX_TERMS} terms.")
    for node in nodes:
        _check(node)
    return tree


def variables_of(text: str) -> set[str]:
    """The names that an expression reads, other than functions."""
    nodes = list(ast.walk(parse_expression(text)))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    return {node.id for node in nodes if isinstance(node, ast.Name) and node not in called}


def _check(node: ast.AST) -> None:
    if type(node) not in _ALLOWED:
        raise ExpressionError(f"{type(node).__name__} is not allowed in an expression.")
    if isinstance(node, ast.Call) and getattr(node.func, "id", None) not in _FUNCTIONS:
        raise ExpressionError(f"Only these functions can be called: {', '.join(_FUNCTIONS)}.")
    if isinstance(node, ast.Constant) and not isinstance(node.value, int | float | str):
        raise ExpressionError(f"{node.value!r} is not allowed in an expression.")


def evaluate_expression(text: str, variables: Mapping[str, object] | None = None) -> Any:
    """The value of arithmetic over numbers and `variables`. Text can be compared or chosen, no more."""
    if not isinstance(text, str):
        raise ExpressionError(f"An expression is text, not {type(text).__name__}.")
    try:
        return _value(parse_expression(text), {**CONSTANTS, **(variables or {})})
    except ExpressionError:
        raise
    except ZeroDivisionError:
        raise ExpressionError("Division by zero.") from None
    except (OverflowError, RecursionError):
        raise ExpressionError("The expression or its value is too large.") from None
    except (ArithmeticError, TypeError, ValueError) as error:
        raise ExpressionError(f"The expression has no value: {error}.") from None


def _value(node: ast.expr, names: Mapping[str, object]) -> object:
    match node:
        case ast.Constant(value=constant):
            return constant if isinstance(constant, str) else _number(constant)
        case ast.Name(id=name):
            if name not in names:
                raise ExpressionError(f"Unknown name {name!r}.")
            return names[name]
        case ast.BinOp(left, op, right):
            return _number(_ARITHMETIC[type(op)](_number(_value(left, names)), _number(_value(right, names))))
        case ast.UnaryOp(op, operand):
            return _ARITHMETIC[type(op)](_number(_value(operand, names)))
        case ast.IfExp(test, body, otherwise):
            return _value(body if _value(test, names) else otherwise, names)
        case ast.BoolOp(op, operands):
            for item in operands:  # As in Python, so that `discount or 0` fills a gap.
                if bool(value := _value(item, names)) == isinstance(op, ast.Or):
                    break
            return value
        case ast.Compare(left, ops, rest):
            values = [_value(item, names) for item in (left, *rest)]
            return all(_COMPARISONS[type(op)](values[i], values[i + 1]) for i, op in enumerate(ops))
        case ast.Call(ast.Name(id=function), arguments):
            return _number(_FUNCTIONS[function](*[_number(_value(item, names)) for item in arguments]))
    raise ExpressionError(f"{type(node).__name__} is not allowed in an expression.")


def _number(value: object) -> object:
    if isinstance(value, complex) or not hasattr(value, "__float__"):
        raise ExpressionError(f"{str(value)[:40]!r} is not a real number.")
    fits = value.bit_length() <= MAX_BITS if isinstance(value, int) else math.isfinite(value)
    if not fits:
        raise OverflowError
    return value


@tool(effect="read", retries=1)
def calculator(expression: str) -> object:
    """Work out an arithmetic expression, such as (12.5 + 3) * 2."""
    value = evaluate_expression(expression)
    return float(f"{value:.15g}") if isinstance(value, float) else value
