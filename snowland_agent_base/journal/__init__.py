"""An append-only record of what users, agents, approvers and the system did."""

from .journal import Journal

__all__ = ["Journal"]
