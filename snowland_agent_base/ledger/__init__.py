"""What must be true across processes: approvals, effects and thread leases."""

from .ledger import Ledger

__all__ = ["Ledger"]
