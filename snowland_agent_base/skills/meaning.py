"""How close a message is in meaning to each skill, on a scale that is the same for every embedding.

A cosine of 0.5 is a match for one model and noise for another. So each skill is also compared with
small talk, which is about no skill, and a message counts by how far it stands out from that.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..core.redacting import masked
from ..core.text import language_of
from ..retrieval import unit_vectors

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

    from ..retrieval.ranking import Scores

_SMALL_TALK = {
    "en": """
        Hello there | Good morning, how are you doing? | Thanks a lot for your help | Goodbye, see you later
        | Yes, that is right | No, not really | I am not sure about that | Who are you and who made you?
        | What can you do for me? | Tell me something funny | What do you like to do in your free time?
        | I have had a long day | Where do you live? | What time is it now? | Sorry, could you say that again?
        | Can I have some more information?
    """,
    "zh": """
        你好呀 | 早上好，最近怎么样？ | 非常感谢你的帮助 | 再见，下次再聊 | 是的，没错
        | 不，不用了 | 我也不太确定
        | 你是谁，谁把你做出来的？ | 你能帮我做些什么？ | 说点好玩的吧 | 你平时喜欢干什么？ | 今天真是累坏了
        | 你住在哪里？ | 现在几点了？ | 不好意思，能再说一遍吗？ | 我想再了解一下
    """,
}
_LEAST_SPREAD = 0.02


@dataclass(frozen=True)
class Closeness:
    """One value for each skill. The last two are in standard deviations."""

    cosines: Scores
    deviations: Scores  # How much nearer the skill is to the message than to small talk.
    lead: Scores  # How much nearer the message is to the skill than to any small talk.


class Meanings:
    """The vectors of the skills' summaries. Each text is embedded once, however the registry changes."""

    def __init__(self, embedding: Embeddings) -> None:
        self._embedding = embedding
        self._lock = threading.Lock()
        self._vectors: dict[str, Scores] = {}
        self._summaries: Sequence[str] = ()
        self._prepared: dict[str, tuple[Scores, Scores, Scores, Scores]] = {}

    def closeness(self, text: str, summaries: Sequence[str]) -> Closeness:
        skills, small_talk, usual, spread = self._prepare(summaries, language_of(text))
        message = unit_vectors(self._embedding.embed_query(masked(text)))
        cosines = skills @ message
        return Closeness(
            cosines, (cosines - usual) / spread, (cosines - (small_talk @ message).max()) / spread
        )

    def _prepare(self, summaries: Sequence[str], language: str) -> tuple[Scores, Scores, Scores, Scores]:
        import numpy as np

        with self._lock:
            if summaries is not self._summaries:
                wanted = {*summaries, *_small_talk("en"), *_small_talk("zh")}
                self._vectors = {text: vector for text, vector in self._vectors.items() if text in wanted}
                self._summaries = summaries
                self._prepared = {}
            if language not in self._prepared:
                skills = self._embedded(summaries)
                small_talk = self._embedded(_small_talk(language))
                background = skills @ small_talk.T
                spread = background.std(axis=1, ddof=1)
                # So few sentences can agree by chance, which would make any message stand out.
                among_small_talk = (small_talk @ small_talk.T)[np.triu_indices(len(small_talk), 1)]
                spread = np.maximum(spread, max(spread.mean(), among_small_talk.std() / 2, _LEAST_SPREAD))
                self._prepared[language] = skills, small_talk, background.mean(axis=1), spread
            return self._prepared[language]

    def _embedded(self, texts: Sequence[str]) -> Scores:
        import numpy as np

        if missing := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            vectors = unit_vectors(self._embedding.embed_documents(missing))
            self._vectors |= dict(zip(missing, vectors, strict=True))
        return np.stack([self._vectors[text] for text in texts])


def _small_talk(language: str) -> list[str]:
    return [sentence.strip() for sentence in _SMALL_TALK[language].split("|")]
