"""Reading a shop from three JSON files, each an object of records by id."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from snowland_agent_base import InputError

from .shop import Tables


class _Shape(BaseModel):
    """The fields on which the tools rely. Records are stored whole, with any others that they have."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class _Name(_Shape):
    first_name: str
    last_name: str


class _Address(_Shape):
    zip: str


class _Method(_Shape):
    source: str
    balance: float = 0


class _User(_Shape):
    name: _Name
    email: str
    address: _Address
    payment_methods: dict[str, _Method]


class _Item(_Shape):
    product_id: str
    item_id: str
    price: float


class _Payment(_Shape):
    transaction_type: str
    amount: float
    payment_method_id: str


class _Order(_Shape):
    order_id: str
    user_id: str
    status: str
    items: list[_Item]
    payment_history: list[_Payment]


class _Variant(_Shape):
    available: bool
    price: float
    options: dict[str, Any]


class _Product(_Shape):
    name: str
    variants: dict[str, _Variant]


def read_shop(folder: Path) -> Tables:
    shapes: dict[str, type[_Shape]] = {"users": _User, "orders": _Order, "products": _Product}
    tables = {kind: _read(folder / f"{kind}.json", shape) for kind, shape in shapes.items()}
    if not tables["users"]:  # An empty shop would be filled with the sample at its first chat.
        raise InputError(f"{folder / 'users.json'} holds no customers.")
    return tables


def _read(path: Path, shape: type[_Shape]) -> dict[str, Any]:
    try:
        records = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {path} as Unicode JSON: {error}") from None
    if not isinstance(records, dict):
        raise InputError(f"{path} must hold an object of records by id.")
    for key, record in records.items():
        try:
            shape.model_validate(record)
        except ValidationError as error:
            fault = error.errors()[0]
            field = ".".join(map(str, fault["loc"]))
            raise InputError(f"{path}, record {key!r}: {field}: {fault['msg']}") from None
    return records
