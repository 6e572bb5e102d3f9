"""Telling staff and absent customers what has happened, as a reader of the stored event log.

`news` turns events into notifications, and `courier` stores and delivers them. `webhook` sends one over HTTP,
and `chat` words it for a group.
"""

from .webhook import Webhook

__all__ = ["Webhook"]
