"""The protocols that the service speaks. Each is a translation to and from `turns` and `feeds`."""

from fastapi import APIRouter

from .. import attachments
from ..service import Service
from . import agui, native, openai


def routers(service: Service) -> list[APIRouter]:
    return [
        *native.routers(service),
        attachments.router(service),
        openai.router(service),
        agui.router(service),
    ]
