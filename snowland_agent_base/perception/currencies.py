"""The currency that stands before or after a number, in English and Chinese."""

import re
import unicodedata
from functools import cache
from typing import NamedTuple

from ..core.text import HAN, normalize

# What people say in place of a currency's full name. A bare "$" or "¥" is taken for its commonest currency.
_USUAL = {
    "USD": "$, us$, u.s.$, dollar, dollars, buck, bucks, u.s. dollars, 美金, 美刀",
    "CNY": "¥, cn¥, rmb, yuan, renminbi, kuai, 元, 圆, 块, 块钱, 元钱, 元整",
    "EUR": "€, 欧",
    "GBP": "£, pound, pounds, quid, sterling, pounds sterling, 镑",
    "JPY": "jp¥, yen, 円, 日币, 日圆",
    "HKD": "hk$, 港币, 港纸",
    "TWD": "nt$, ntd, 台币, 元台币",
    "CAD": "c$, ca$, 加元, 加币",
    "AUD": "a$, au$, 澳元",
    "NZD": "nz$, 纽币",
    "SGD": "s$, 新币",
    "BRL": "r$, reais",
    "INR": "₹",
    "KRW": "₩, 韩币",
    "THB": "฿, baht",
    "MYR": "ringgit, 马币",
    "NGN": "naira, 奈拉",
}
# Money, of a country that the word does not tell.
_GENERIC = """
    franc francs peso pesos rupee rupees lira lire dinar dinars dirham dirhams riyal riyals rial rials krona
    kronor krone kroner shilling shillings ruble rubles rouble roubles guilder guilders peseta pesetas zloty
    zlotys rupiah shekel shekels rand bitcoin bitcoins btc 法郎 比索 卢比 里拉 克朗 先令 卢布 第纳尔 比特币
"""
# Other codes count only in capitals, since so many are words.
_COMMON_CODES = "usd eur gbp cny jpy hkd twd cad aud nzd sgd chf inr krw mxn brl sek nok dkk pln aed zar thb"
_CODES_THAT_ARE_WORDS = {"ALL", "TOP", "TRY", "CUP", "PEN", "BOB", "GEL", "MOP", "SOS", "MAD", "AMD", "XXX"}

_PIECE = re.compile(rf" ?([{HAN}]|[A-Za-z]+|[^\w\s])")
_LAST_PIECES = re.compile(rf"(?:(?<![A-Za-z\d])[A-Za-z]{{1,3}} ?[$¥]?|[^\w\s]|[{HAN}]{{2,3}}) ?$")
_NATIONALITY = re.compile(r" [A-Za-z]+(?:an|ish|ese|ch|ss|i)(?= )")
_LONGEST_NAME = 8  # In words, or in Chinese characters.


class Currency(NamedTuple):
    start: int
    end: int
    code: str | None


def currency_after(text: str, position: int) -> Currency | None:
    """The longest name of a currency that begins at `position`, or one space later."""
    found = None
    end = position
    for _ in range(_LONGEST_NAME):
        if (piece := _PIECE.match(text, end)) is None:
            break
        end = piece.end()
        found = _named(text, position, end) or found
    if found is None and (nationality := _NATIONALITY.match(text, position)):
        piece = _PIECE.match(text, nationality.end())
        if piece and piece[1].lower() in _GENERIC.split():
            return Currency(position, piece.end(), None)
    return found


def currency_before(text: str, position: int) -> Currency | None:
    """A sign, a code or a Chinese name that ends at `position`, or one space earlier."""
    for start in range(max(position - 6, 0), position):
        if text[start] != " " and _LAST_PIECES.fullmatch(text, start, position):
            found = _named(text, start, position)
            if found and not text[start:position].strip().endswith(("钱", "整")):
                return found
    return None


def currencies_of_placeholders(template: str) -> set[str]:
    """The codes that a template gives its values, as in "${amount}" or "{amount} 元"."""
    codes = set()
    for placeholder in re.finditer(r"\{[^{}]*\}", template):
        found = currency_before(template, placeholder.start()) or currency_after(template, placeholder.end())
        if found and found.code:
            codes.add(found.code)
    return codes


def _named(text: str, start: int, end: int) -> Currency | None:
    written = text[start:end].strip()
    for name in (written, normalize(written).replace(" $", "$")):
        if name in _names():
            return Currency(start, end, _names()[name])
    if len(written) == 1 and unicodedata.category(written) == "Sc":
        return Currency(start, end, None)
    return None


@cache
def _names() -> dict[str, str | None]:
    """ISO codes by every name for them. The full names are those of Unicode's locale data."""
    from babel.numbers import get_currency_name, list_currencies

    names: dict[str, str | None] = {}
    for code in sorted(list_currencies() - _CODES_THAT_ARE_WORDS):
        names[code] = code
    for code in sorted(list_currencies()):
        if not code.startswith("X"):  # Gold, silver and other things that are not spent.
            for locale, count in (("en", 1), ("en", 2), ("zh", 1)):
                if (name := get_currency_name(code, count, locale)) != code:
                    names[normalize(name)] = code
    names |= dict.fromkeys(_GENERIC.split())
    for code in _COMMON_CODES.split():
        names[code] = names[f"{code}$"] = code.upper()
    for code, usual in _USUAL.items():
        names |= dict.fromkeys(usual.split(", "), code)
    return names
