"""What the wording of a memory gives away, in English and Chinese: its topic, a question, a correction."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from ..core.text import HAN, normalize
from ..retrieval import question_key, terms
from ..retrieval.words import STOP_CHARACTERS
from .entries import sides

# People rarely correct a fact, or ask for it, in the words they gave it in: "I live in", then "I moved to".
_TOPICS = {
    "#home": ("address live move relocate reside", "地址 住址 住 搬"),
    "#phone": ("phone mobile telephone cellphone", "电话 手机"),
    "#email": ("email mail", "邮箱 邮件"),
    "#name": ("name", "名字 姓名 叫 姓 称呼"),
    "#job": ("job work employer occupation profession", "工作 上班 职业 入职 跳槽"),
    "#taste": ("prefer favorite favourite", "喜欢 偏好 最爱"),
    "#allergy": ("allergy allergic", "过敏"),
}
# A fact about one of these is no correction of a fact about the user, nor the other way round.
_OTHERS = (
    "wife husband partner mother mom mum father dad parents sister brother daughter son friend boss "
    "colleague dog cat 妻 夫 婆 妈 母 爸 父 姐 妹 哥 弟 友 狗 猫"
)
_FILLER = (
    "want need like know tell get give help thank hello hi hey ok okay yes sure say said remember forget "
    "remind make go think one today user assistant actually now good great noted got "
    "谢谢 好 想 要 想要 知道 告诉 记得 记住 忘记 忘掉 现在 今天 里 样 多 少 不 能 会 帮 问 下"
)

_CLAUSE = re.compile(r"(?:[^.!?,;。\n]|(?<=\w)[.,](?=[a-z0-9]))+[.!?,;。]*")
_ASKING = re.compile(
    r"\?|^\s*(?:(?:and|so|please|user:)\s+)*(?:what|where|which|who|why|how|(?:tell|remind|show) me"
    r"|(?:when )?(?:do|does|did|can|could|is|are) (?:you|i|my))\b"
    r"|什么|哪|多少|怎么|如何|是谁|告诉我|查一下|[吗呢啥][.!,。]*$"
)
_RETRACTION = re.compile(
    r"\b(?:i meant|correction|scratch that|make that|my mistake|typo)\b|^(?:no|sorry|actually|oops),"
    r"|不对|[说写记打]错|更正|纠正"
)
_CHANGE = re.compile(
    r"\b(?:actually|now|new|no longer|any ?more|instead|moved|relocated|changed?|switched|updated?)\b"
    r"|改|搬|换|新|现在|不再|其实|已经不|跳槽"
)
# The second word of "phone number" and the first of "home address" add nothing to the topic.
_REDUNDANT = re.compile(
    r"(?:(?<=phone)|(?<=mobile)) numbers?\b|\b(?:home|street|postal) (?=address)"
    r"|(?<=电话|手机)号码?|家庭?(?=[住地]址)"
)
_NOT_A_PLACE = re.compile(
    r"(?:(?<=mail)|(?<=\bip)|(?<=\bweb)) address(?:es)?\b|(?<=邮箱|邮件)地址", re.IGNORECASE
)
_OWN_NUMBER = re.compile(r"(\bmy (?:new )?|我的?新?)(?=number\b|号码)", re.IGNORECASE)  # It is a phone's.
_CHINESE = re.compile(f"[{HAN}]")

# States nothing; tells of a change; takes back what was just said; ends by asking something.
QUESTION = 1
CHANGE = 2
RETRACTION = 4
OPEN = 8


@cache
def _topics() -> dict[str, str]:
    return {
        term: topic
        for topic, (english, chinese) in _TOPICS.items()
        for term in (*terms(english), *chinese.split())
    }


@cache
def _filler() -> frozenset[str]:
    return frozenset(term for word in _FILLER.split() for term in (terms(word) if word.isascii() else [word]))


@cache
def _others() -> frozenset[str]:
    return frozenset(terms(_OTHERS))


def names_one_thing(unit: str) -> bool:
    """An order number, say, or a relative: a fact without it is about something else."""
    return unit in _others() or any(map(str.isdigit, unit))


def _terms(text: str) -> list[str]:
    return terms(_OWN_NUMBER.sub(r"\1 phone ", _NOT_A_PLACE.sub("", " ".join(sides(text)))))


def memory_terms(text: str) -> list[str]:
    """A text's terms, and the topics that they belong to."""
    found = _terms(text)
    topics = _topics()
    return found + sorted({topics[term] for term in found if term in topics})


def statements(text: str) -> str:
    """What the user stated in a memory, without what they asked and what was answered."""
    return " ".join(part for part in _CLAUSE.findall(normalize(sides(text)[0])) if not _ASKING.search(part))


def flags_of(text: str) -> int:
    stated = statements(text)
    flags = OPEN if text.rstrip().endswith(("?", "？")) else 0
    if not any(gist(stated)):
        return flags | QUESTION
    if _RETRACTION.search(stated):
        return flags | CHANGE | RETRACTION
    return flags | CHANGE if _CHANGE.search(stated) else flags


class Gist(NamedTuple):
    """What a text is about. Words of one topic count as one word."""

    words: frozenset[str]
    characters: frozenset[str]  # Chinese ones, of which a single shared one proves little.

    def touches(self, other: "Gist") -> bool:
        shared = len(self.characters & other.characters)
        return bool(self.words & other.words) or 0 < shared >= len(self.characters) / 3

    def share_in(self, other: "Gist") -> float:
        """How much of this is in the other, from 0 to 1."""
        ours = self.units()
        theirs = other.units()
        return len(ours & theirs) / len(ours) if ours else 0.0

    def topics(self) -> set[str]:
        return {word for word in self.words if word[0] == "#"}

    def others(self) -> frozenset[str]:
        return (self.words | self.characters) & _others()

    def units(self) -> frozenset[str]:
        """Without Chinese pairs, which mostly straddle two words and so differ between wordings."""
        return self.characters | {word for word in self.words if not _CHINESE.match(word)}


@lru_cache(maxsize=512)
def gist(text: str) -> Gist:
    topics = _topics()
    filler = _filler()
    words = set[str]()
    characters = set[str]()
    explained = set[str]()
    for term in set(_terms(text)):
        if term in topics or term in filler:
            explained.update(term)
            if term in topics:
                words.add(topics[term])
        elif term.isascii() or not _CHINESE.match(term):
            words.add(term)
        elif len(term) == 1:
            characters.add(term)
        elif STOP_CHARACTERS.isdisjoint(term):
            words.add(term)
    return Gist(frozenset(words), frozenset(characters - explained))


def subject(text: str) -> Gist:
    """A gist in which a thing's long name equals its short one."""
    return gist(_REDUNDANT.sub("", normalize(" ".join(sides(text)))))


def same_message(text: str) -> str:
    """Equal for exchanges that began with the same message."""
    return question_key(sides(text)[0])
