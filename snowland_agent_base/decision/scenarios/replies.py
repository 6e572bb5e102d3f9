"""Telling the answer to a scenario's question from a change of subject."""

import re

from ...core.text import HAN, normalize
from ...perception.keywords import built_in_intent
from ..coverage import asks_for_a_person

MAX_FREE_TEXT = 2_000
_WORD = re.compile(f"[{HAN}]|[^\\W_{HAN}]+")
_FILLERS = frozenset(
    """
    a about ah am an and believe be code course d for found from go got here hi hello hmm i id in is it its
    just let ll look m make me mine my number of oh ok okay on one order please pls reference right s
    say see should so sorry sure thank thanks that the think this to try um was well would yeah yep yes you
    actually mean meant dollar dollars usd yuan rmb euro euros pound pounds
    """.split()  # noqa: SIM905
) | frozenset("我的是就这那个号码单订编为在好嗯哦噢啊呀吧呢哈啦了请谢您你麻烦应该对找到元块钱给一下")
_PEOPLE = ("客服", "专员", "support", "staff", "customer service")
_WITHDRAWN = re.compile(
    r"\b(?:never ?mind|forget (?:it|that|about)|no thanks?|not now|(?:don'?t|do not) (?:know|want|bother)|"
    r"not sure|no idea|changed my mind|cancel (?:that|it|this)|actually|instead|by the way|"
    r"(?:talk|speak) to)\b|\bleave it\W*$"
    r"|(?:别|不想?)[退换改办订转付]\w{0,2}了"
    r"|算了|不用了|不要了|不知道|不记得|先不|转人工|人工客服|对了|顺便"
)
# A whole reply of these gives no value. Beside a value, as in "A1001 thanks", the polite ones do no harm.
_NO_ANSWER = re.compile(
    r"(?:(?:no|nope|cancel|stop|wait|help|thanks|thank you|don'?t|do not|do it|please|sorry)\b\W*"
    r"|(?:不要?|取消|等等|谢谢)[吧啦]?\W*)+"
)
# A whole reply of these only holds the line, or agrees. Each is something that a value could never be.
_STALLING = re.compile(
    r"(?:\b(?:ok(?:ay|ey)?|kk?|yes|yeah|yep|yup|sure|fine|alright|all right|cool|great|got it|hm+|um+|uh+"
    r"|er+m?"
    r"|oh|ah|well|sorry|please|pls|thanks|thank you|wait|hold on|hang on|hold|brb|be right back|bear with me"
    r"|(?:just |give me |gimme )?(?:an? |one |1 |two |a few )?(?:sec|second|min|minute|moment|mo|bit)s?"
    r"|(?:let me|lemme|i'?ll|i will|i need to|i have to|i'?m)(?: just| go)? "
    r"(?:check|see|look|find|think|ask|get|grab|dig)[\w' ]{0,40}|checking|looking|later|dunno|idk|huh|what"
    r"|i (?:forgot|forget|can'?t (?:find|remember)|don'?t (?:remember|have))[\w' ]{0,20})\b"
    r"|请?稍[等候后]|等一?[等下会]儿?|等我|一下|一会儿?|片刻|马上|(?:让?我先?|我去)(?:再"
    r"|来)?[看找查想问][看找查想问]?"
    r"|我?忘[了记]|找不到|好[的吧滴呀啊了]?|行|可以|是的|对|收到|知道了|明白|谢谢|[嗯哦噢啊呃额哈吧呀啦亲了]"
    rf"|[^\w{HAN}])*+",
    re.ASCII,
)
_REQUEST = re.compile(
    r"(?:please|can you|could you|i(?: want| need|'d like| would like)|tell me|show me)\b|帮我|请|我[要想]"
)


def words_of(text: str) -> set[str]:
    return set(_WORD.findall(normalize(text)))


def adds_nothing(rest: str, expected: set[str]) -> bool:
    """Whether what stands around a value only presents it, as in "sure, the order number is ..."."""
    rest = re.sub(r"\bno\.", " ", rest, flags=re.I)
    folded = normalize(rest)
    if _WITHDRAWN.search(folded) or (_NO_ANSWER.fullmatch(folded) and words_of(rest) - _FILLERS):
        return False
    return not words_of(rest) - _FILLERS - expected


def is_no_answer(text: str) -> bool:
    """Whether a message only holds the line, agrees or calls for a person, as "hold on", "ok" and 人工 do."""
    folded = normalize(text)
    # Letters of other scripts are no marks, although the regex takes them for such.
    is_stalling = _STALLING.fullmatch(folded) and not re.search(f"[^\\W\\x00-\\x7f{HAN}]", folded)
    return bool(is_stalling) or folded.strip(".!。") in _PEOPLE or asks_for_a_person(text)


def is_free_answer(text: str) -> bool:
    """Whether a message can be taken whole as a slot's value: it asks nothing and withdraws nothing."""
    folded = normalize(text)
    if len(text) > MAX_FREE_TEXT or _WITHDRAWN.search(folded) or _REQUEST.match(folded):
        return False
    if _NO_ANSWER.fullmatch(folded):
        return False
    return "?" not in folded and built_in_intent(folded)[0] not in ("question", "greeting", "farewell")
