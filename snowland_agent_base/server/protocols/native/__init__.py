"""Our own protocol, with one module for each audience."""

from fastapi import APIRouter

from ...service import Service
from . import admin, approvals, chat, health, inbox, knowledge, operations, panels, routines, threads


def routers(service: Service) -> list[APIRouter]:
    modules = (health, chat, threads, panels, approvals, inbox, admin, knowledge, routines, operations)
    return [chat.upload_router(service), *(module.router(service) for module in modules)]
