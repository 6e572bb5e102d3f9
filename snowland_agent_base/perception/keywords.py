"""Intents that need no examples: the built-in five, and the user's keywords."""

import re
from collections.abc import Iterable, Mapping

from ..core.errors import ConfigurationError
from ..core.text import HAN, normalize, phrase_pattern

UNKNOWN = "unknown"
BUILT_IN = ("greeting", "question", "search", "execute", "farewell")

_COURTESIES = {
    "greeting": (
        "hi, hii, hello, hey, heya, hiya, howdy, yo, greetings, good morning, good afternoon, good evening, "
        "good day, morning, how are you, how are you doing, how's it going, nice to meet you, anyone there, "
        "is anyone there, are you there, 你好, 您好, 你们好, 大家好, 嗨, 哈喽, "
        "哈啰, 哈罗, 嘿, 喂, 早, 早安, 早上好, "
        "上午好, 中午好, 下午好, 晚上好, 在吗, 在么, 在不在, 有人吗, 有人在吗, 你好吗"
    ),
    "farewell": (
        "bye, goodbye, good bye, byebye, farewell, good night, goodnight, see you, see ya, talk later, "
        "talk to you later, take care, have a nice day, have a good day, have a great day, that's all, "
        "再见, 再見, 再会, 拜拜, 回见, 晚安, 回头见, 下次见, 明天见, 下次再聊, 先这样"
    ),
}
# Words that may stand beside a courtesy without adding a request.
_PADDING = {
    "greeting": "there, again, all, everyone, team, friend, world, today, 啊, 呀, 哦, 哇, 啦, 亲, 客服",
    "farewell": (
        "thanks, thank you, ok, okay, and, then, all, everyone, now, for now, later, soon, tomorrow, "
        "谢谢, 谢谢你, 谢谢您, 多谢, 好的, 那, 啊, 呀, 哦, 啦, 了, 吧, 咯, 亲"
    ),
}
_LONGEST_COURTESY = 80


def _any_of(english: str, chinese: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{english})\b|{chinese}", re.ASCII)


_HOW_OR_WHY = _any_of("how (?:do|does|can|to|should)|why|what is|what's", "怎么|怎样|如何|为什么|什么是")
_SEARCH = _any_of(
    "search|find|look (?:up|for)|looking for|lookup|query|show me", "搜|(?<![调检审])查|找(?!回|零)"
)
_EXECUTE = _any_of(
    "execute|run|start|stop|create|delete|remove|send|calculate|compute|cancel|update|book|open|close",
    "执行|运行|启动|停止|创建|删除|发送|计算|算一下|取消|修改|预订|打开|关闭",
)
_QUESTION = re.compile(
    r"\?|\b(?:what|when|where|which|who|whose|why|how)\b"
    r"|(?:^|[,.!] )(?:is|are|was|were|does|did|has)\b"
    r"|(?:^|[,.!] )(?:do|have|can|could|will|would|should|may) (?:i|you|we)\b"
    r"|什么|哪|谁|多少|多久|几[点天个号时]|是否|能否|是不是|有没有|能不能|可不可以|请问"
    f"|[吗呢](?![{HAN}])",
    re.ASCII,
)
# In order: "how do I cancel" asks, while "can you cancel it?" requests.
_CUES = (("question", _HOW_OR_WHY), ("search", _SEARCH), ("execute", _EXECUTE), ("question", _QUESTION))
_TOKEN = re.compile(f"[{HAN}]|[^\\W{HAN}]+")


def _tokens(text: str) -> tuple[str, ...]:
    return tuple(_TOKEN.findall(text.replace("'", "")))


def _phrases(listing: str) -> set[tuple[str, ...]]:
    return {_tokens(phrase) for phrase in listing.split(", ")}


_COURTESY_PHRASES = {name: (_phrases(_COURTESIES[name]), _phrases(_PADDING[name])) for name in _COURTESIES}


def _covers(tokens: tuple[str, ...], phrases: set[tuple[str, ...]], padding: set[tuple[str, ...]]) -> bool:
    """Whether the tokens are one or more of `phrases`, with nothing but padding around them."""
    reached = {0: False}  # For each position that can be reached: was a phrase met on the way?
    for start in range(len(tokens)):
        if start in reached:
            for end in range(start + 1, len(tokens) + 1):
                if (met := tokens[start:end] in phrases) or tokens[start:end] in padding:
                    reached[end] = reached.get(end, False) or reached[start] or met
    return reached.get(len(tokens), False)


def built_in_intent(text: str) -> tuple[str, float]:
    """The built-in intent of normalised text. A courtesy is certain; a cue word is only likely."""
    if len(text) <= _LONGEST_COURTESY:
        tokens = _tokens(text)
        for name, (phrases, padding) in _COURTESY_PHRASES.items():
            if _covers(tokens, phrases, padding):
                return name, 1.0
    return next(((name, 0.7) for name, cue in _CUES if cue.search(text)), (UNKNOWN, 0.0))


class Keywords:
    """The user's keywords. Those of `greeting` and `farewell` must cover the whole message."""

    def __init__(self, keywords: Mapping[str, Iterable[str] | str]) -> None:
        if not isinstance(keywords, Mapping):
            raise ConfigurationError("intent_keywords must map each intent to a list of keywords.")
        self.by_intent: dict[str, list[str]] = {}
        for name, given in keywords.items():
            words = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
            if not all(isinstance(word, str) and word.strip() for word in (name, *words)):
                raise ConfigurationError(f"The intent {name!r} and its keywords must be non-empty text.")
            self.by_intent[name] = [normalize(word) for word in words]
        others = [
            (w, name) for name, words in self.by_intent.items() if name not in _COURTESIES for w in words
        ]
        others.sort(key=lambda pair: -len(pair[0]))
        self._longest_first = [(word, phrase_pattern(word), name) for word, name in others]
        self._courtesies = {
            name: (phrases | {_tokens(word) for word in self.by_intent[name]}, padding)
            for name, (phrases, padding) in _COURTESY_PHRASES.items()
            if name in self.by_intent
        }

    def intent(self, text: str) -> str | None:
        """The intent of the longest keyword in normalised text."""
        for name, (phrases, padding) in self._courtesies.items():
            if len(text) <= _LONGEST_COURTESY and _covers(_tokens(text), phrases, padding):
                return name
        return next(
            (name for word, found, name in self._longest_first if word in text and found.search(text)), None
        )
