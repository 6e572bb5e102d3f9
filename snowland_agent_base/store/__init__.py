"""The only package that knows a stored format: threads in a checkpointer, and the ledger beside them."""

from .ledger import Ledger

__all__ = ["Ledger"]
