"""Finding requests by the words in them, at a cost that does not grow with their number.

The arguments may be sealed, so the database cannot search them. It gets a hash of each word instead.
Requests are indexed in the background and before a search, so that no customer's turn pays for it.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence

from ..core.errors import InputError
from ..core.text import HAN, normalize
from ..state.records import ApprovalRecord
from .database import Statement

SCHEMA = [
    """CREATE TABLE snowland_approval_terms (
        term TEXT NOT NULL, approval_id TEXT NOT NULL, thread_id TEXT NOT NULL,
        PRIMARY KEY (term, approval_id))""",
    "CREATE INDEX snowland_approval_terms_thread ON snowland_approval_terms (thread_id)",
]

MAX_SEARCH_CHARACTERS = 200
MAX_TERMS = 200
#: A term with more requests than this is so common that walking the listing finds a page of them sooner.
_RARE = 500
_ROWS_AT_ONCE = 300
_WORD = re.compile(rf"[{HAN}]+|[^\W_{HAN}]+")
_CHINESE = re.compile(f"[{HAN}]")
_HAS_TERM = "EXISTS (SELECT 1 FROM snowland_approval_terms WHERE term = ? AND approval_id = a.id)"


def _words(text: str, *, with_single_characters: bool) -> Iterator[str]:
    """Chinese has no spaces, so its words are the pairs of neighbouring characters."""
    for word in _WORD.findall(normalize(text)):
        if len(word) == 1 or not _CHINESE.match(word):
            yield word
            continue
        yield from (word[at : at + 2] for at in range(len(word) - 1))
        if with_single_characters:
            yield from word


def _values(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _values(item)
    elif value is not None:
        yield str(value)


def _hashed(word: str) -> str:
    return hashlib.blake2b(word.encode(), digest_size=8).hexdigest()


def _voter(approver: str) -> str:
    return f"by {normalize(approver)}"


def _terms_of(record: ApprovalRecord) -> list[str]:
    voters = [vote["approver"] for vote in record["votes"]] + [record["approver"]]
    names = [record["id"], record["thread_id"], record["user_id"], record["tool"], voters]
    texts = _values([names, record["tool_input"], record["edited_input"], record["reason"]])
    words = [_voter(name) for name in voters if name]
    words += _words(" ".join(texts)[:20_000], with_single_characters=True)
    return [_hashed(word) for word in list(dict.fromkeys(words))[:MAX_TERMS]]


def index(run: Statement, records: Sequence[ApprovalRecord]) -> None:
    rows = [(term, record["id"], record["thread_id"]) for record in records for term in _terms_of(record)]
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        batch = rows[start : start + _ROWS_AT_ONCE]
        marks = ", ".join(["(?, ?, ?)"] * len(batch))
        values = [value for row in batch for value in row]
        run(
            f"INSERT INTO snowland_approval_terms VALUES {marks} ON CONFLICT DO NOTHING",
            values,
            durable=False,
        )


def wanted_terms(search: str | None, approver: str | None) -> list[str]:
    if not isinstance(search, str | None) or len(search or "") > MAX_SEARCH_CHARACTERS:
        raise InputError(f"`search` must be text of at most {MAX_SEARCH_CHARACTERS} characters.")
    words = list(_words(search or "", with_single_characters=False))
    if search and search.strip() and not words:
        words.append("")  # Punctuation alone finds nothing, rather than everything.
    if approver is not None:
        words.append(_voter(approver))
    return [_hashed(word) for word in dict.fromkeys(words)]


def candidates(run: Statement, terms: Sequence[str]) -> list[str] | None:
    """The ids of the requests that have one of the rare terms, or None if all of them are common."""
    query = "SELECT approval_id FROM snowland_approval_terms WHERE term = ? LIMIT ?"
    for term in terms:
        rows = run(query, (term, _RARE + 1))
        if len(rows) <= _RARE:
            return [row["approval_id"] for row in rows]
    return None


def conditions(terms: Sequence[str]) -> list[tuple[str, Sequence[object]]]:
    """That the request `a` has each term."""
    return [(_HAS_TERM, [term]) for term in terms]
