"""The HTTP service with your own sign-in. `snowland serve` needs none of this: it makes tokens of its own.

SHOP_CUSTOMER_TOKEN=... SHOP_MANAGER_TOKEN=... uvicorn --factory shop.service:build_app
"""

import os
import secrets

from snowland_agent_base.server import Principal, create_app

from .agent import build_agent

PEOPLE = {
    "SHOP_CUSTOMER_TOKEN": Principal("ann"),
    "SHOP_MANAGER_TOKEN": Principal("max", ["approver", "staff", "admin"]),
}


def authenticate(headers) -> Principal | None:
    """Who sent this request. Put the look-up of your own sessions here; None is a 401."""
    given = headers.get("Authorization", "").encode()
    for variable, person in PEOPLE.items():
        token = os.environ.get(variable)
        if token and secrets.compare_digest(given, f"Bearer {token}".encode()):
            return person
    return None


def build_app():
    return create_app(build_agent(), authenticate)
