"""Named entities from spaCy. Each pipeline loads on first use, once per process."""

import importlib.util
import re
import threading
from pathlib import Path
from typing import Any

from ..core.errors import ConfigurationError, describe
from ..state.run import log
from .patterns import Span

DEFAULT_MODELS = {"en": "en_core_web_sm", "zh": "zh_core_web_sm"}
MAX_CHARACTERS = 2_000
# OntoNotes' labels, which both default models give.
DEFAULT_LABELS = (
    *("CARDINAL", "DATE", "EVENT", "FAC", "GPE", "LANGUAGE", "LAW", "LOC", "MONEY", "NORP", "ORDINAL"),
    *("ORG", "PERCENT", "PERSON", "PRODUCT", "QUANTITY", "TIME", "WORK_OF_ART"),
)
# In these models NER has its own encoder. In any other it may depend on the rest, so they load whole.
_SEPARABLE = re.compile(r"(en|zh)_core_web_(sm|md|lg)")
_NOT_NER = ("tok2vec", "tagger", "parser", "senter", "attribute_ruler", "lemmatizer")


class Pipeline:
    def __init__(self, name: str) -> None:
        self.name = name
        self._nlp: Any = None
        self._problem: str | None = None
        self._reported = False
        self._lock = threading.Lock()

    def entities(self, text: str) -> list[Span]:
        # The zone frees the strings of each message, and cannot be shared between threads.
        with self._lock, self._loaded().memory_zone():
            found = self._nlp(text[:MAX_CHARACTERS]).ents
            spans = [Span(entity.start_char, entity.end_char, entity.label_) for entity in found]
        # An entity that touches the cut may be half of one.
        return [span for span in spans if span.end < MAX_CHARACTERS or span.end == len(text)]

    def entities_if_installed(self, text: str) -> list[Span]:
        try:
            return self.entities(text)
        except ConfigurationError as error:
            with self._lock:
                reported = self._reported
                self._reported = True
            if not reported:
                log.warning("%s Intents and patterns work without it.", error)
            return []

    def labels(self) -> list[str]:
        with self._lock:
            nlp = self._loaded()
        finders = [name for name in nlp.pipe_names if "doc.ents" in nlp.get_pipe_meta(name).assigns]
        return [label for name in finders for label in nlp.get_pipe(name).labels]

    def _loaded(self) -> Any:
        if self._nlp is None and self._problem is None:
            self._load()
        if self._problem is not None:
            raise ConfigurationError(self._problem)
        return self._nlp

    def _load(self) -> None:
        is_package = self.name.isidentifier() and importlib.util.find_spec(self.name) is not None
        if not (is_package or self.name.startswith("blank:") or Path(self.name, "config.cfg").is_file()):
            remedy = (
                f"run python -m spacy download {self.name}" if self.name.isidentifier() else "check the path"
            )
            self._problem = f"The spaCy model {self.name} is not installed: {remedy}."
            return
        try:
            import spacy

            self._nlp = spacy.load(self.name, exclude=_NOT_NER if _SEPARABLE.fullmatch(self.name) else ())
        except Exception as error:
            self._problem = f"The spaCy model {self.name} cannot be loaded ({describe(error)})."


_pipelines: dict[str, Pipeline] = {}


def pipeline(name: str) -> Pipeline:
    return _pipelines.get(name) or _pipelines.setdefault(name, Pipeline(name))
