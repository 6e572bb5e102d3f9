"""The check of claims for streamed tokens: a sentence that may be a claim waits for its end."""

from collections.abc import Callable

from ..perception.claims import Claim, finished_length

# The words that name a topic are shorter than this, so one that spans two pieces is still seen.
_OVERLAP = 40


class ClaimScreen:
    """It reads each piece once, so that a long answer costs no more for each token than a short one."""

    def __init__(
        self, may_mislead: Callable[[str], bool], false_claim: Callable[[str], Claim | None]
    ) -> None:
        self._may_mislead = may_mislead
        self._false_claim = false_claim
        self.restart()

    def restart(self) -> None:
        self._sentence = ""  # The one that has not ended, as far as it has come.
        self._held = ""
        self._is_wary = False
        self._has_lied = False

    def feed(self, piece: str) -> str:
        if self._has_lied:
            return ""
        read = len(self._sentence)
        self._sentence += piece
        self._held += piece
        # Only the next character shows whether a full stop has ended its sentence.
        start = max(read - 1, 0)
        if length := finished_length(self._sentence[start:]):
            if self._false_claim(self._sentence[: start + length]):
                self._has_lied = True
                return ""
            self._sentence = self._sentence[start + length :]
            self._is_wary = False
            read = 0
        self._is_wary = self._is_wary or self._may_mislead(self._sentence[max(read - _OVERLAP, 0) :])
        waiting = len(self._sentence) if self._is_wary else 0
        passed = self._held[: max(len(self._held) - waiting, 0)]
        self._held = self._held[len(passed) :]
        return passed
