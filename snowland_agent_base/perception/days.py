"""The days that a message names, in English and Chinese. A day that could be read in two ways is left out."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from itertools import islice
from typing import NamedTuple

from ..core.text import simplified
from .numerals import NUMBER, value_of

MAX_DAYS = 100
_RECENT_DAYS = 30


class Day(NamedTuple):
    start: int
    end: int
    value: date | None


class _Now(NamedTuple):
    """Today, and whether the message speaks of the past: "on Friday" is then the last one, not the next."""

    today: date
    is_past: bool


_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
_ORDINALS = """
    first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth
    fifteenth sixteenth seventeenth eighteenth nineteenth twentieth
""".split()  # noqa: SIM905
_NAMED_DAYS = {
    -3: "大前天",
    -2: "day before yesterday|前天|前日",
    -1: "yesterday|last night|昨天|昨日|昨晚",
    0: "today|tonight|this morning|this afternoon|this evening|今天|今日|今晚|今早",
    1: "tomorrow|tmrw|明天|明日|明早|明晚",
    2: "day after tomorrow|后天",
    3: "大后天",
}
_OFFSETS = {name: offset for offset, names in _NAMED_DAYS.items() for name in names.split("|")}
_STEPS = {"last": -1, "previous": -1, "this": 0, "next": 1, "following": 1}
_STEPS |= {
    "上上": -2,
    "上": -1,
    "这": 0,
    "本": 0,
    "下": 1,
    "下下": 2,
    "前": -2,
    "去": -1,
    "今": 0,
    "明": 1,
    "后": 2,
}
_PAST = re.compile(
    r"\b(?:was|were|did|didn'?t|ago|since|bought|paid|sent|spent|made|got|came|took|went|had|lost|born"
    r"|ordered|placed|arrived|charged|purchased|(?:i|we|you|they|s?he|have|has|been) (?!need)[a-z]{3,}ed)\b"
    r"|[买下付收到发寄订签扣][的了过]|已经|那天|当时"
)
_FUTURE = re.compile(
    r"\b(?:will|until|till|by|reschedule|(?:move|change|postpone) .* to)\b|'ll\b|改[到成为]|推迟|预约"
)

_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)(?![a-z])"
)
_WEEKDAY = r"(?P<weekday>(?:mon|tues|wednes|thurs|fri|satur|sun)day|tues|thurs|fri)\b"
_ANY_WEEKDAY = r"(?:(?:this |next )?(?P<weekday>mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\b[ ,(-]+)?(?:the )?"
_ORDINAL = rf"(?:(?:twenty|thirty)[ -])?(?:{'|'.join(_ORDINALS)})|thirtieth"
_DAY = rf"(?P<day>\d\d?(?:st|nd|rd|th)?|{_ORDINAL})(?![a-z\d])"
_YEAR = r"(?:(?:,? (?:of |in )?|[,/-])(?P<year>(?:19|20)\d\d)\b|,? (?:of )?(?P<years>last|this|next) year)?"
_STEP = r"(?P<step>last|previous|this|next|following)"
_COUNT = (
    r"(?P<count>\d{1,4}|an?|(?!the)[a-z]+(?:(?<=ty)[ -][a-z]+)?) (?P<unit>day|week|fortnight|month|year)s?"
)
_NUMERAL = "[零〇一二两三四五六七八九十\\d]"
_NOT_LUNAR = f"(?<![农阴旧]历)(?<!{_NUMERAL})(?<![年月])"
_UNITS = {"天": "day", "日": "day", "周": "week", "星期": "week", "礼拜": "week", "月": "month", "年": "year"}


def _number(written: str) -> int:
    if digits := re.match(r"\d+(?=[a-z]*$)", written):
        return int(digits[0])
    if written in ("a", "an"):
        return 1
    tens, _, last = written.replace("-", " ").rpartition(" ")
    if last in _ORDINALS or last == "thirtieth":
        units = 30 if last == "thirtieth" else _ORDINALS.index(last) + 1
        return units + {"": 0, "twenty": 20, "thirty": 30}[tens]
    number = NUMBER.fullmatch(written)
    value = value_of(number) if number else None
    if value is None:
        raise ValueError(f"{written} is no number")
    return int(value)


def _shifted(day: date, count: int, unit: str) -> date:
    from dateutil.relativedelta import relativedelta

    months = {"month": 1, "year": 12}.get(unit, 0)
    days = {"day": 1, "week": 7, "fortnight": 14}.get(unit, 0)
    shifted: date = day + relativedelta(months=count * months, days=count * days)
    return shifted


def _nearest(now: _Now, month: int | None, day: int, weekday: str | None = None) -> date:
    """The next such day or, in a message about the past, the last. A weekday chooses between the two."""
    candidates = []
    for count in range(-4, 5):
        with suppress(ValueError):
            around = _shifted(now.today, count, "year" if month else "month")
            candidates.append(date(around.year, month or around.month, day))
    last = [each for each in candidates if each <= now.today][-1:]
    following = [each for each in candidates if each >= now.today][:1]
    # In the middle of March, "March 1st" is a fortnight ago, and not nearly a year away.
    is_recent = month and any((now.today - each).days <= _RECENT_DAYS for each in last)
    for each in last + following if now.is_past or is_recent else following + last:
        if weekday is None or _WEEKDAYS[each.weekday()] == weekday[:3]:
            return each
    raise ValueError("there is no such day")


def _calendar_day(found: re.Match[str], now: _Now) -> date:
    parts = found.groupdict()
    day = _number(parts["day"])
    month = None
    if written := parts.get("month"):
        month = _MONTHS.index(written[:3]) + 1 if written[:3] in _MONTHS else _number(written)
    if step := parts.get("months"):
        return _shifted(now.today, _STEPS[step], "month").replace(day=day)
    if month and (year := parts.get("year")):
        return date(int(year.translate(str.maketrans("零〇一二三四五六七八九", "00123456789"))), month, day)
    if month and (step := parts.get("years")):
        return date(now.today.year + _STEPS[step], month, day)
    if parts.get("last"):
        now = now._replace(is_past=True)
    return _nearest(now, month, day, parts.get("weekday"))


def _numeric_day(found: re.Match[str], now: _Now) -> date:
    """22/04/2024 and 04/22/2024 can each be read in one way only; 01/02/2024 cannot."""
    month, day = sorted((int(found["first"]), int(found["second"])))
    if month != day <= 12:
        raise ValueError("the day and the month could be either")
    return date(int(found["year"]), month, day) if found["year"] else _nearest(now, month, day)


def _named_day(found: re.Match[str], now: _Now) -> date:
    return now.today + timedelta(_OFFSETS[found["name"]])


def _weekday(found: re.Match[str], now: _Now) -> date:
    parts = found.groupdict()
    name = parts["weekday"]
    wanted = _WEEKDAYS.index(name[:3]) if len(name) > 1 else "一二三四五六日天1234567".index(name)
    wanted = min(wanted, 6) if wanted < 8 else wanted - 8
    ahead = wanted - now.today.weekday()
    if count := parts.get("count"):
        return now.today + timedelta(ahead, weeks=_number(count))
    if step := parts.get("step"):
        return now.today + timedelta(ahead, weeks=_STEPS[step])
    side = parts.get("side") or ""
    if side == "this" and now.is_past:
        return now.today + timedelta(ahead)
    if side.endswith(("last", "past")) or (now.is_past and not side):
        return now.today - timedelta(-ahead % 7 or 7)
    return now.today + timedelta(ahead % 7 or (0 if side == "this" else 7))


def _counted_day(found: re.Match[str], now: _Now) -> date:
    way = found.groupdict().get("way") or ""
    start = now.today
    if anchor := found.groupdict().get("anchor"):
        start += timedelta(_OFFSETS.get(anchor, 0))
    count = _number(found["count"]) * (-1 if way.endswith(("ago", "before", "前")) else 1)
    return _shifted(start, count, _UNITS.get(found["unit"], found["unit"]))


def _no_day(found: re.Match[str], now: _Now) -> date:
    raise ValueError("it depends on another day, or comes round again")


_Reader = Callable[[re.Match[str], _Now], date]
# Of two forms that overlap, the one that starts first wins, and then the longer.
_FORMS: list[tuple[str, _Reader]] = [
    (rf"\b{_ANY_WEEKDAY}{_MONTH}\.?[ ,/-]{{0,2}}(?:the )?{_DAY}(?![:.]\d){_YEAR}", _calendar_day),
    (rf"(?<![\w$£€¥.]){_ANY_WEEKDAY}{_DAY}(?: of |[ /-]){_MONTH}(?! i\b| be\b){_YEAR}", _calendar_day),
    (r"(?<![\w-])(?P<year>(?:19|20)\d\d)([/.-])(?P<month>\d\d?)\2(?P<day>\d\d?)(?![\d-])", _calendar_day),
    (r"(?<![\w/.-])(?P<first>\d\d?)([/.-])(?P<second>\d\d?)\2(?P<year>(?:19|20)\d\d)\b", _numeric_day),
    (r"(?<=\b(?:on|by) )(?P<first>\d\d?)/(?P<second>\d\d?)(?![\d/])(?P<year>)", _numeric_day),
    (
        rf"\b(?:the )?\d\d?(?:st|nd|rd|th)(?= (?:to|and|until|till) (?:the )?(?:\w+ (?:of )?)?{_MONTH})",
        _no_day,
    ),
    (rf"\b{_DAY}(?: day)? of (?P<months>last|this|next) month", _calendar_day),
    (
        rf"\b(?:(?P<last>last )|{_ANY_WEEKDAY})(?P<day>\d\d?(?:st|nd|rd|th))"
        r"(?= ?(?:$|[,.?!;]|(?:at|to|and|or|please|in|for|from|until|till|but|is|instead|will)\b))",
        _calendar_day,
    ),
    (rf"(?<![a-z])(?P<name>{'|'.join(sorted(_OFFSETS, key=len, reverse=True))})(?![a-z])", _named_day),
    (rf"\b(?:(?P<side>last|(?:this )?(?:past|coming|upcoming)|this) )?{_WEEKDAY}", _weekday),
    (rf"\b(?P<step>next|following) {_WEEKDAY}", _weekday),
    (rf"\b{_STEP} week(?:,| on| -)? {_WEEKDAY}", _weekday),
    (rf"\b{_WEEKDAY},? (?:of )?{_STEP} week", _weekday),
    (rf"\b{_WEEKDAY},? (?:in )?(?P<count>\w+) weeks?\b(?: from now)?(?! ago| after| before)", _weekday),
    (rf"\bin {_COUNT}\b(?! (?:of|from|after|since|before))", _counted_day),
    (rf"(?<![\w.-]){_COUNT} (?P<way>ago|later)\b", _counted_day),
    (rf"\b{_COUNT} (?P<way>from|after|before) (?P<anchor>now|today|tomorrow|yesterday)\b", _counted_day),
    (
        r"\b(?:every|each|(?:day|week|month)s? (?:after|before|from)) (?:the |next |last )?\w+(?: \d\w*)?",
        _no_day,
    ),
    (rf"\b(?:this )?{_WEEKDAY},? \d\d?(?:[./-]\d\d?)?(?![\w:]| ?[ap]\.?m| o'clock)", _no_day),
    (r"\b\d{4}/\w+/\w+", _no_day),
    (
        rf"{_NOT_LUNAR}(?:(?P<year>{_NUMERAL}{{4}})年"
        rf"|(?P<years>[前去今明后])年)?(?P<month>{_NUMERAL}{{1,2}})月"
        rf"(?P<day>{_NUMERAL}{{1,3}})(?:[日号]|(?![\d\u4e00-\u9fff]))",
        _calendar_day,
    ),
    (rf"(?P<months>上上|下下|[上下这本])个?月(?P<day>{_NUMERAL}{{1,3}})[日号]", _calendar_day),
    # An address has a 号 too, after its road and before its building.
    (
        rf"(?:^|(?<=[ ,。在是到于我从])){_NOT_LUNAR}(?P<day>{_NUMERAL}{{1,3}})[日号]"
        r"(?=$|[ ,.?!。]|[上下中]午|[早晚]上|之?前|[买下发送到收寄的能可吧你我])",
        _calendar_day,
    ),
    (
        rf"(?<!每|{_NUMERAL})(?:(?P<step>上上|下下|[上下这本])个?)?(?:周|星期|礼拜)"
        r"(?P<weekday>[一二三四五六日天1-7])(?![次起下直共定般样天\d])",
        _weekday,
    ),
    (
        rf"(?<![月年几]|{_NUMERAL})(?P<count>{_NUMERAL}{{1,3}})(?:个(?=月)|个?(?=星期|礼拜)|(?=[天周年]))"
        r"(?P<unit>天|周|星期|礼拜|月|年)(?P<way>[以之]?[前后])",
        _counted_day,
    ),
    (
        r"每个?(?:周|星期|礼拜|月).{1,3}|[之以目提然最]?(?<=[之以目提然最])[前后][天日]"
        r"|[说证声注发]明[天日早晚]",
        _no_day,
    ),
]
# Every form has one of these. Most messages have none, and cost only this search.
_CUE = re.compile(
    r"day|night|morning|noon|evening|morrow|tmrw|week|month|year|\d(?:st|nd|rd|th|[/.-]\d)|[天日号月年周晚早]"
    r"|星期|礼拜"
    rf"|\b(?:{'|'.join(_MONTHS)}|tues|thurs|fri)"
)
_LOWER_CASE = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}


def find_days(narrowed: str, today: date) -> list[Day]:
    text = simplified(narrowed).translate(_LOWER_CASE)
    if not _CUE.search(text):
        return []
    now = _Now(today, is_past=bool(_PAST.search(text)) and not _FUTURE.search(text[:1000]))
    days: list[Day] = []
    for found, read in sorted(_matches(text), key=lambda each: (each[0].start(), -each[0].end())):
        if not days or found.start() >= days[-1].end:
            if read is _weekday and days and found.start() <= days[-1].end + 1:
                continue  # In "10月12号，星期一", the weekday only repeats the date.
            try:
                days.append(Day(*found.span(), read(found, now)))
            except (ValueError, OverflowError):
                # It keeps its place, so that a part of it is not read as another day.
                days.append(Day(*found.span(), None))
    return [day for day in days if day.value]


def _matches(text: str) -> Iterator[tuple[re.Match[str], _Reader]]:
    for form, read in _FORMS:
        for found in islice(re.finditer(form, text, re.ASCII), MAX_DAYS):
            yield found, read
