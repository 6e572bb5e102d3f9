"""Flows: functions, tools and agents as nodes, joined by named actions."""

from .inline import Flow

__all__ = ["Flow"]
