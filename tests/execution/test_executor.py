"""Schemas from signatures, validation, and the executor on its own."""

import asyncio
import datetime
import enum
import functools
import threading
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, field_validator

from snowland_agent_base import ConfigurationError, OutcomeUnknownError, ToolContext, ToolExecutor, tool
from snowland_agent_base.core import waiting


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Address(BaseModel):
    city: str = Field(description="The city.")
    zip: str = "00000"


def run(func, /, **arguments):
    executor = ToolExecutor(max_retries=1)
    executor.register("it", func)
    return executor.execute("it", **arguments)


def test_the_schema_comes_from_hints_annotations_and_the_docstring():
    @tool
    def ship(
        order: Annotated[str, "The order."], ctx: ToolContext, kind: Literal["box", "bag"], title: int = 1
    ):
        """Ship an order.

        Args:
            kind: The packaging.
        """

    assert ship.schema == {
        "name": "ship",
        "description": "Ship an order.",
        "parameters": {
            "type": "object",
            "properties": {
                "order": {"type": "string", "description": "The order."},
                "kind": {"type": "string", "enum": ["box", "bag"], "description": "The packaging."},
                "title": {"type": "integer", "default": 1},
            },
            "required": ["order", "kind"],
        },
    }


def test_one_pydantic_model_is_the_whole_schema():
    def move(to: Address) -> str:
        return f"{to.city} {to.zip}"

    assert tool(move).parameters["properties"]["city"]["description"] == "The city."
    assert run(move, city="Xi'an", zip=710000)["result"] == "Xi'an 710000"


def test_arguments_arrive_as_their_python_types():
    def plan(day: datetime.date, price: Decimal, speed: Speed, stops: list[Address], note: str = None):  # noqa: RUF013
        return day, price, speed, stops, note

    seen = run(plan, day="2026-01-02", price="9.90", speed="fast", stops='[{"city": "Oslo"}]', note=None)
    assert seen["result"] == (
        datetime.date(2026, 1, 2),
        Decimal("9.90"),
        Speed.FAST,
        [Address(city="Oslo")],
        None,
    )


@pytest.mark.parametrize("name", ["name", "self", "schema", "json", "model_config", "_hidden", "func"])
def test_a_parameter_may_have_any_name(name):
    def original(x):
        return x

    original.__code__ = original.__code__.replace(co_varnames=(name,))
    assert run(original, **{name: 5})["result"] == 5


def test_any_callable_is_a_tool():
    class Shop:
        rate = 2

        @tool(effect="read")
        def price(self, n: int) -> int:
            return n * self.rate

        async def __call__(self, n: int, /) -> int:
            return n + 1

    secret = functools.partial(lambda n, key: f"{n} {key}", key="s3cret")
    assert [run(each, n=3)["result"] for each in (Shop().price, Shop(), secret)] == [6, 4, "3 s3cret"]
    assert not run(secret, n=3, key="mine")["success"]
    assert run(lambda **given: given, a=1)["result"] == {"a": 1}
    assert Shop().price(4) == 8


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"amount": "ten"}, "amount"),
        ({}, "required"),
        ({"amount": 1, "extra": 2}, "extra"),
        ({"amount": "nan"}, "finite"),
        ({"amount": -1}, "greater than 0"),
        ({"amount": True}, "amount"),
    ],
)
def test_invalid_arguments_never_reach_the_function(arguments, cause):
    def pay(amount: Annotated[float, Field(gt=0)]):
        pytest.fail("It ran.")

    seen = run(pay, **arguments)
    assert not seen["success"] and cause in seen["error"]


def test_a_validator_is_not_applied_twice_to_stored_arguments():
    class Payment(BaseModel):
        amount: int

        @field_validator("amount")
        @classmethod
        def cents(cls, value):
            return value * 100

    def pay(payment: Payment): ...

    stored = tool(pay).validate({"amount": 5}).json
    assert tool(pay).validate(stored).keywords["payment"].amount == 500


def test_the_wait_between_attempts_doubles_with_jitter(monkeypatch):
    waits = []

    async def record(seconds, abort=None):
        waits.append(seconds)

    monkeypatch.setattr(waiting, "sleep", record)
    executor = ToolExecutor(max_retries=4, retry_interval=1.0)
    executor.register("fail", lambda: 1 / 0)
    assert executor.execute("fail") == {
        "success": False,
        "name": "fail",
        "result": None,
        "error": "ZeroDivisionError: division by zero",
    }
    assert all(low < wait <= low * 1.25 for low, wait in zip((1, 2, 4), waits, strict=True))


def test_a_timeout_cancels_an_async_read():
    cancelled = threading.Event()

    async def slow():
        try:
            await asyncio.sleep(600)
        finally:
            cancelled.set()

    assert "timed out" in run(tool(slow, timeout=0.2))["error"]
    assert cancelled.wait(20)


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (ValueError("no receipt"), "unknown"),
        (ConnectionRefusedError(), None),
        (TimeoutError(), "unknown"),
        (ConnectionResetError(), "unknown"),
        (type("ReadTimeout", (Exception,), {})(), "unknown"),
        (OutcomeUnknownError("502"), "unknown"),
    ],
)
def test_a_write_whose_reply_was_lost_is_unknown(error, status):
    def pay():
        raise RuntimeError("The bank failed") from error

    assert run(tool(pay, effect="write")).get("status") == status


def test_register_list_and_unregister():
    executor = ToolExecutor()
    executor.register("a", lambda: 1)
    executor.register("b", lambda: 2)
    executor.unregister("a")
    assert executor.list_tools() == ["b"]
    assert "Unknown tool 'a'" in executor.execute("a")["error"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"effect": "writes"}, "effect"),
        ({"timeout": 0}, "timeout"),
        ({"effect": "write", "cache_ttl": 5}, "cannot be cached"),
        ({"retry": 1}, "Unknown tool option"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(ConfigurationError, match=cause):
        ToolExecutor().register("it", lambda: 1, **options)


def test_a_parameter_that_json_cannot_carry_is_refused():
    def lock(it: threading.Event): ...

    with pytest.raises(ConfigurationError, match="JSON"):
        tool(lock)
