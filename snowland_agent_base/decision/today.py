"""The date, as a model is told it. It has no time of day, so a cached prompt lasts until midnight."""

from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from ..state.run import Run

# Not `strftime`, whose names follow the process's locale.
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def today(run: Run) -> date:
    """In the zone that `context["timezone"]` names, such as Asia/Shanghai; otherwise in this machine's."""
    name = run.context.get("timezone")
    if isinstance(name, str):
        with suppress(KeyError, ValueError, OSError):  # The application may mean something else by that key.
            return datetime.now(ZoneInfo(name)).date()
    return date.today()


@lru_cache(maxsize=4)
def date_line(day: date) -> str:
    return f"Today is {_WEEKDAYS[day.weekday()]}, {day.isoformat()}."
