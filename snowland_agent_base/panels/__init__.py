"""Panels: tables that an agent defines for a user, and that are recomputed from live data."""

from .panels import Panels
from .recipe import PanelError, PanelNotFoundError

__all__ = ["PanelError", "PanelNotFoundError", "Panels"]
