"""What became of each write of a thread, as the customer may be told."""

from dataclasses import dataclass
from typing import Literal

from ..core.plain import JsonObject
from .records import WriteRecord, WriteStatus


@dataclass(slots=True)
class Receipt:
    #: The call's id.
    id: str
    #: Whose entry in the ledger tells the status: the call's own, or that of the same write made earlier.
    effect_id: str
    run_id: str
    tool: str
    title: str
    #: Without those that the tool marks as secret.
    arguments: JsonObject
    status: WriteStatus
    #: Whether an answer has followed it, and whether the customer has been there since to read that.
    telling: Literal["untold", "written", "told"] = "untold"

    def to_record(self) -> WriteRecord:
        return {
            "id": self.id,
            "run_id": self.run_id,
            "tool": self.tool,
            "title": self.title,
            "tool_input": dict(self.arguments),
            "status": self.status,
        }
