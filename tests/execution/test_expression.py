import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snowland_agent_base import ExpressionError, calculator, evaluate_expression


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 + 2 * 3", 7),
        ("（１２＋３）×２", 30),
        ("2^10 - 3²", 1015),
        ("(0 or shares) * (price and 2)", 6),
        ("'已发货（部分）^' if（shares > 1）else ''", "已发货（部分）^"),
        ("round(price * shares, 1)", 37.5),
        ("max(0, -shares) + 7 // 2 % 2", 1),
        ("'big' if 1 < shares <= 3 and 状态 == 'open' else 'small'", "big"),
    ],
)
def test_arithmetic(text, value):
    assert evaluate_expression(text, {"price": 12.5, "shares": 3, "状态": "open"}) == value


def test_the_calculator_hides_binary_rounding():
    assert calculator("0.1 + 0.2") == 0.3


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "().__class__",
        "name.upper()",
        "open('x')",
        "[1] * 9",
        "name * 999",
        "'%999999999d' % 1",
        "9 ** 9 ** 9",
        "pow(9, 99999999)",
        "round(5, -999999999)",
        "1 << 99999999",
        "(" * 200 + "1" + ")" * 200,
        "-" * 1500 + "1",
        "1+" * 2000 + "1",
        "1e308 * 10",
        "1 / 0",
        "(-1) ** 0.5",
        "missing",
        "max(*name)",
        "lambda: 1",
        "",
        None,
    ],
    ids=lambda text: str(text)[:24],
)
def test_anything_else_is_refused(text):
    with pytest.raises(ExpressionError):
        evaluate_expression(text, {"name": "x"})


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from([*"0129.+-*/%()<,e' x\x00", "**", "max(", "round(", " if ", " else ", "not "]))
)
def test_any_text_gives_a_value_or_an_expression_error(pieces):
    try:
        value = evaluate_expression("".join(pieces), {"x": 2})
    except ExpressionError:
        return
    assert isinstance(value, int | float | str)


@pytest.mark.parametrize(
    "text", ["1abc", "1and 2", "１if x else 2", "1.or 2", "0x1for x", r"'\d'", r"'\777'", "f'{1if x else 2}'"]
)
def test_the_parser_never_warns(text, recwarn):
    with pytest.raises(ExpressionError, match="not a valid expression"):
        evaluate_expression(text, {"x": 1})
    assert not recwarn.list


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1_000 + 0x1f + 1e-1 + .4 + 2.", 1033.5),
        ("'1if #' if x1and else''", "1if #"),
        (r"""'it\'s "so"\\d'""", 'it\'s "so"\\d'),
    ],
)
def test_numbers_names_and_text_that_only_look_suspect(text, value):
    assert evaluate_expression(text, {"x1and": 1}) == value
