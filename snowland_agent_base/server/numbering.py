"""One run's events as a client gets them: filtered, with thoughts held back, and numbered.

The numbers are counted from the run's own events, so every worker arrives at the same ones and none has to
remember what it sent. Tokens are not stored, but the gaps that they leave in `sequence` are, and a worker
that reads the log counts those gaps.
"""

from ..core.plain import JsonObject
from ..state.records import Event
from .errors import Refusal
from .streams import Numbered
from .visibility import View

_FAILED = Refusal(500, "internal", "The run failed; the service's log has the cause.")


class Numbering:
    """Give it all of a run's events in order. It returns those that follow the id `seen`."""

    def __init__(self, address: JsonObject, view: View, hold_tokens: bool | None, seen: int) -> None:
        #: The id of the latest event, whether or not it was returned.
        self.id = 0
        self._view = view
        self._hold_tokens = hold_tokens
        self._seen = seen
        self._sequence = 0
        self._is_holding = False
        #: The tokens since the last `retract`, or None if some went out that we do not know.
        self._spelled: str | None = ""
        self._address = address
        self._ready: list[Numbered] = []

    def add(self, event: Event) -> list[Numbered]:
        self._ready = []
        kind = event["type"]
        if kind == "start" and "was_paused" in event:
            self._start(event)
        else:
            self._count_unknown_tokens(event)
            if kind in ("token", "retract"):
                self._token(event)
            elif kind == "answer" and "text" in event:
                self._answer(event)
            elif kind == "end" and "status" in event:
                self._end(event)
            elif kind != "error" or event.get("layer") is not None:
                self._send(self._view.event(event))
        self._sequence = event["sequence"]
        return self._ready

    def fail(self, refusal: Refusal, request_id: str) -> list[Numbered]:
        """The ending of a run that raised. A client is told without the cause."""
        self._ready = []
        self._send({"type": "error", "layer": None, "error": refusal.message, **refusal.to_dict(request_id)})
        self._send({"type": "end", "result": None, "seconds": None})
        return self._ready

    def _send(self, shown: JsonObject | None) -> None:
        if shown is not None:
            self.id += 1
            if self.id > self._seen:
                self._ready.append(Numbered(self.id, shown | self._address))

    def _start(self, event: Event) -> None:
        """A run that goes on after a pause or a crash counts from the clock, above any id that was lost."""
        self.id = max(self.id, event["sequence"] - 1)
        self._is_holding = False
        if event["was_paused"]:
            if self._spelled != "":
                self._retract()
            return
        if event["resumed"]:
            self._retract()
        self._send(self._view.event(event))

    def _retract(self) -> None:
        self._spelled = ""
        self._send({"type": "retract"})

    def _holds(self, is_tentative: bool) -> bool:
        if self._hold_tokens is None:
            return self._is_holding or (is_tentative and not self._view.details)
        return self._hold_tokens

    def _token(self, event: Event) -> None:
        if event["type"] == "retract":
            if not self._is_holding:
                self._retract()
            self._is_holding = False
        elif self._holds("tentative" in event):
            self._is_holding = True
        else:
            text = str(event.get("text"))
            if self._spelled is not None:
                self._spelled += text
            self._send({"type": "token", "text": text})

    def _count_unknown_tokens(self, event: Event) -> None:
        missing = event["sequence"] - self._sequence - 1
        if missing <= 0:
            return
        if not self._holds("after_tentative_tokens" in event):
            self.id += missing
            self._spelled = None
        else:
            # Held tokens outlast the `model` event that follows them. A gap before any other is a `retract`.
            self._is_holding = event["type"] in ("model", "answer")

    def _answer(self, event: Event) -> None:
        """The tokens must spell the answer, also where they were held, or went out on another worker."""
        text = event["text"]
        has_seen_it = self._spelled is None and self._seen > self.id
        if self._spelled != text and not has_seen_it:
            if self._spelled != "":
                self._retract()
            self._send({"type": "token", "text": text})
        self._spelled = text
        self._is_holding = False
        self._send(self._view.event(event))

    def _end(self, event: Event) -> None:
        if event["result"] is None:
            self.fail(_FAILED, event["run_id"] or "")
        else:
            self._send(self._view.event(event))
