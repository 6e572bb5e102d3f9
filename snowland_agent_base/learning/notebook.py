"""The apprentice's work off the request path: storing lessons, reading other workers', and studying."""

import base64
import os
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextvars import Context
from dataclasses import fields
from typing import TYPE_CHECKING

import numpy as np

from ..core.errors import describe
from ..core.plain import JsonObject
from ..core.workers import later, spawn
from ..perception.classifier import embed
from ..state.run import log
from ..store.lessons import LessonTable, StoredLesson
from .drift import raises_doubt
from .lessons import OTHER, Lesson, short_digest
from .sightings import Sighting
from .syllabus import Syllabus

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

#: Lessons from the model, on which the time to study grows with the cube; and turns that were taken over.
MAX_TAUGHT = 5_000
MAX_TAKEN = 3_000
MAX_UNSTORED = 10_000
STORE_AFTER_SECONDS = 1.0
_SHARE_OF_TIME = 0.05
_LONGEST_REST_PER_LESSON = 0.03
_WORTH_STUDYING = 0.03
_BODY = tuple(each.name for each in fields(Lesson) if each.name not in ("customer", "vector", "objections"))


class Notebook:
    """Only lessons are stored. Each worker fits its own syllabus to them, so none is ever out of step with
    an erasure, and no fitted model holds the words of someone who has been erased."""

    def __init__(
        self,
        table: Callable[[], LessonTable],
        setting: Callable[[], str],
        embedding: "Embeddings | None",
        precision: float,
        *,
        in_background: bool,
    ) -> None:
        self.table = table
        self.syllabus: Syllabus | None = None
        #: The number of the latest lesson that the syllabus rests on.
        self.version = 0
        #: Routines that failed an audit in this process since it last studied.
        self.doubted: set[str] = set()
        self._setting = setting
        self._embedding = embedding
        self._precision = precision
        self._in_background = in_background
        self._unstored: deque[Sighting] = deque(maxlen=MAX_UNSTORED)
        self._lessons: dict[int, Lesson] = {}
        self._unstudied = 0
        self._rests_until = 0.0
        self._woken_in: int | None = None
        self._storing = threading.Lock()
        self._studying = threading.RLock()

    def note(self, sighting: Sighting) -> None:
        self._unstored.append(sighting)
        self.wake()

    def wake(self, after: float = STORE_AFTER_SECONDS) -> None:
        """Have the background look at what is new. A forked child has no timer, whatever its parent had."""
        if self._in_background and self._woken_in != os.getpid():
            self._woken_in = os.getpid()
            # The work is no part of the run that happened to wake it, so it gets an empty context.
            later(after, lambda: Context().run(spawn, self._work))

    def _work(self) -> None:
        self._woken_in = None
        try:
            if self._in_background:
                self.store()
                self._study_if_due()
        except Exception as error:
            log.warning("The apprentice could not study: %s", describe(error))

    def _study_if_due(self) -> None:
        if not self._studying.acquire(blocking=False):
            return
        try:
            has_lost_some = self._read()
            if not (has_lost_some or self._is_outdated() or self._has_news()):
                return
            if time.monotonic() >= self._rests_until:
                self._fit()
            else:
                self._unstudied = max(self._unstudied, has_lost_some * len(self._lessons))
                self.wake()
        finally:
            self._studying.release()

    def _is_outdated(self) -> bool:
        return self.syllabus is None or self.syllabus.setting != self._setting()

    def _has_news(self) -> bool:
        has_doubts = self.doubted or (self.syllabus and any(r.is_doubted for r in self.syllabus.routines))
        return self._unstudied > (0 if has_doubts else _WORTH_STUDYING * len(self._lessons))

    def study(self, *, only_if_outdated: bool = False) -> Syllabus:
        self.store()
        with self._studying:
            has_lost_some = self._read()
            has_news = bool(self._unstudied) and not only_if_outdated
            if self.syllabus is None or has_lost_some or has_news or self._is_outdated():
                return self._fit()
            return self.syllabus

    def _fit(self) -> Syllabus:
        started = time.monotonic()
        settled = set(self.doubted)
        lessons = list(self._lessons.values())
        self._embed(lessons)
        syllabus = self.syllabus = Syllabus(lessons, self._setting(), self._precision)
        self.version = max(self._lessons, default=0)
        self.doubted -= settled
        self._unstudied = 0
        rest = (time.monotonic() - started) / _SHARE_OF_TIME
        # The first study also loads libraries, which must not put the second off for a minute.
        self._rests_until = started + min(rest, _LONGEST_REST_PER_LESSON * len(lessons))
        return syllabus

    def store(self) -> None:
        """Draw a lesson from each sighting so far, and put it where every worker finds it."""
        with self._storing:
            sightings = [self._unstored.popleft() for _ in range(len(self._unstored))]
            if not sightings:
                return
            try:
                self._store(sightings)
            except Exception:
                self._unstored.extendleft(reversed(sightings))
                raise

    def _store(self, sightings: Sequence[Sighting]) -> None:
        drawn = {sighting: lesson for sighting in sightings if (lesson := _lesson_from(sighting))}
        self._embed(list(drawn.values()))
        table = self.table()
        table.add(
            [
                StoredLesson(seen.id, seen.user_id, seen.thread_id, bool(lesson.taken), self._body(lesson))
                for seen, lesson in drawn.items()
            ]
        )
        saved: Counter[str] = Counter()
        for lesson in drawn.values():
            if lesson.taken:
                saved[short_digest(lesson.label)] += lesson.taken
            elif lesson.guess not in (OTHER, lesson.label) and raises_doubt(lesson.chance):
                self.doubted.add(lesson.guess)
        for routine_id, calls in saved.items():
            table.count_saved(routine_id, calls)
        table.trim(MAX_TAUGHT, taken=False)
        table.trim(MAX_TAKEN, taken=True)

    def _embed(self, lessons: Sequence[Lesson]) -> None:
        lacking = [lesson for lesson in lessons if lesson.vector is None]
        if self._embedding is not None and lacking:
            vectors = embed(self._embedding, [lesson.text for lesson in lacking])
            for lesson, vector in zip(lacking, vectors, strict=True):
                lesson.vector = vector

    def _body(self, lesson: Lesson) -> JsonObject:
        body = {name: getattr(lesson, name) for name in _BODY}
        if lesson.vector is not None:
            body["embedding"] = name_of(self._embedding)
            body["vector"] = base64.b64encode(lesson.vector.astype("<f2").tobytes()).decode()
        return body

    def _read(self) -> bool:
        """Catch up with the ledger. True if lessons have gone from it."""
        table = self.table()
        numbers = table.numbers()
        has_lost_some = bool(self._lessons.keys() - numbers)
        if new := [number for number in numbers if number not in self._lessons]:
            self._unstudied += len(new)
            for number, stored in table.since(new[0]).items():
                self._lessons.setdefault(number, self._lesson(stored))
        self._lessons = {number: self._lessons[number] for number in numbers if number in self._lessons}
        return has_lost_some

    def _lesson(self, stored: StoredLesson) -> Lesson:
        body = stored.body
        lesson = Lesson(**{name: body[name] for name in _BODY})
        lesson.customer = f"user {stored.user_id}" if stored.user_id else f"thread {stored.thread_id}"
        if self._embedding is not None and body.get("embedding") == name_of(self._embedding):
            lesson.vector = np.frombuffer(base64.b64decode(body["vector"]), "<f2")
        return lesson

    def erase(self, user_id: str | None, thread_ids: Sequence[str]) -> None:
        with self._storing, self._studying:
            for sighting in list(self._unstored):
                if sighting.thread_id in thread_ids or (user_id and sighting.user_id == user_id):
                    self._unstored.remove(sighting)
            self.table().erase(user_id, thread_ids)
            if self._read():
                self._fit()

    def close(self) -> None:
        self._in_background = False
        self.store()
        with self._studying:
            pass  # A study that is under way must end before the ledger closes.


def _lesson_from(sighting: Sighting) -> Lesson | None:
    """One turn that cannot be understood must not keep the others from being stored."""
    try:
        return sighting.lesson()
    except Exception as error:
        log.warning("The apprentice passed over a turn: %s", type(error).__name__)
        return None


def name_of(model: object) -> str:
    """What tells one chat model or embedding from another, in every process alike."""
    names = (getattr(model, key, None) for key in ("model_name", "model", "dimensions", "size"))
    return " ".join([type(model).__name__, *(str(name) for name in names if isinstance(name, str | int))])
