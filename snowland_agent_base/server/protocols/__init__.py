"""The protocols that the service speaks. Each is a translation to and from `turns` and `feeds`."""

from fastapi import APIRouter

from ..service import Service
from . import native


def routers(service: Service) -> list[APIRouter]:
    return [*native.routers(service)]
