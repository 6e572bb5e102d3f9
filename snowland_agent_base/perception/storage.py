"""A saved layer: a zip of numpy arrays and one JSON header. Nothing in it is code."""

import io
import json
import os
import zipfile
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.errors import ConfigurationError, FormatVersionError, InputError, SnowlandError
from ..core.files import read_bytes
from ..core.plain import new_id
from . import format_1
from .calibration import Calibration
from .classifier import Classifier, Model, embed
from .examples import FilePath
from .features import Array, Vocabulary
from .lookalikes import Lookalikes
from .scorers import MeaningScorer, WordScorer

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

# Raise this with any change to the features or the confidence, as well as to the layout.
VERSION = 2
MAX_BYTES = 2_000_000_000
_HEADER = "snowland-perception.json"
_PROBE = "Where is my order? 我的订单到哪了？"  # Its vector tells one embedding model from another.


def is_saved(path: FilePath) -> bool:
    try:
        if not Path(path).is_file():
            return False
        with open(
            path, "rb"
        ) as file:  # The first entry's name, so that a file cut short is still recognised.
            return file.read(30 + len(_HEADER))[30:] == _HEADER.encode()
    except (OSError, ValueError):
        return False


def save(path: FilePath, settings: dict[str, Any], classifier: Classifier | None) -> None:
    header: dict[str, Any] = {"version": VERSION, "settings": settings}
    arrays: dict[str, Array] = {}
    if classifier:
        model = classifier.model
        header["intents"] = {
            "names": classifier.names,
            "features": list(model.vocabulary.index),
            "words_seen": [sorted(words) for words in model.words_seen],
            "lookalikes": vars(classifier.lookalikes),
        }
        arrays = {"idf": model.vocabulary.idf, **vars(model.by_words), **vars(classifier.calibration)}
        if model.by_meaning and classifier.embedding is not None:
            arrays |= {"probe": embed(classifier.embedding, [_PROBE])[0], **vars(model.by_meaning)}
    # A server that starts meanwhile finds the old file or the new, never half of one.
    draft = Path(f"{path}.{new_id()}.tmp")
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(_HEADER, json.dumps(header))
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w") as entry:
                    np.save(entry, array, allow_pickle=False)
        os.replace(draft, path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        if draft.exists():
            draft.unlink()


def load(path: FilePath, embedding: "Embeddings | None") -> tuple[dict[str, Any], Classifier | None]:
    data = read_bytes(path, MAX_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path} is too large: it unpacks to over {MAX_BYTES:,} bytes.")
            header = json.loads(archive.read(_HEADER))
            if header["version"] > VERSION:
                raise FormatVersionError(
                    f"{path} has format {header['version']}, and this release reads up to {VERSION}. "
                    "Upgrade snowland-agent-base, or train again."
                )
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            arrays = {
                name[:-4]: np.load(io.BytesIO(archive.read(name)), allow_pickle=False) for name in names
            }
        if header["version"] == 1 and "intents" in header:
            format_1.upgrade(header["intents"], arrays)
        settings = dict(header["settings"])
        used = embedding if "probe" in arrays else None
        classifier = _classifier(header["intents"], arrays, used) if "intents" in header else None
    except SnowlandError:
        raise
    except Exception as error:  # zip, zlib, JSON and numpy each have their own.
        raise InputError(f"{path} is not a saved intent model, or is damaged ({error}).") from error
    if "probe" in arrays:
        _check_embedding(path, embedding, arrays["probe"])
    return settings, classifier


def _classifier(
    stored: dict[str, Any], arrays: dict[str, Array], embedding: "Embeddings | None"
) -> Classifier:
    def parts(kind: Any) -> list[Array]:
        return [arrays[field.name] for field in fields(kind)]

    model = Model(
        Vocabulary(stored["features"], arrays["idf"]),
        WordScorer(*parts(WordScorer)),
        MeaningScorer(*parts(MeaningScorer)) if "probe" in arrays else None,
        [set(words) for words in stored["words_seen"]],
    )
    features, intents = arrays["weights"].shape
    per_feature = {features, len(stored["features"]), len(arrays["idf"]) - 1}
    per_intent = {intents, len(stored["names"]), len(model.words_seen), len(arrays["bias"])}
    if len(per_feature) > 1 or len(per_intent) > 1:
        raise ValueError("its parts differ in size")
    lookalikes = Lookalikes(**stored["lookalikes"])
    return Classifier(stored["names"], model, lookalikes, Calibration(*parts(Calibration)), embedding)


def _check_embedding(path: FilePath, embedding: "Embeddings | None", probe: Array) -> None:
    if embedding is None:
        raise ConfigurationError(f"{path} was trained with an embedding: give the same one to load it.")
    vector = embed(embedding, [_PROBE])[0]
    if vector.shape != probe.shape or np.linalg.norm(vector - probe) > 0.2:
        raise ConfigurationError(f"{path} was trained with another embedding: give that one, or train again.")
