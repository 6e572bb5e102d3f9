"""Reading "let me talk to a person" and "never mind", with no model.

Every clause of a message must be understood, so a question, a negation or a second wish makes it the model's.
"""

import re
from collections.abc import Iterable
from typing import Literal

from ..core.text import HAN, normalize

MAX_CHARACTERS = 200

# In chat, a space often stands for a comma in Chinese, and nothing at all follows "never mind".
_CLAUSE_END = re.compile(
    rf"[,.;:!?。、~…—]+| - |(?<=[{HAN}]) (?=[{HAN}])|(?<=算了)(?![吧啦])|(?<=mind) (?=i\b)"
)
_QUESTION = re.compile(r"\?|吗")


def _any_of(*patterns: str) -> re.Pattern[str]:
    """A clause that is one of the patterns, give or take the words with which people soften it."""
    before = (
        r"(?:(?:please|pls|just|actually|oh|ok|okay|well|so|and|sorry|then) )*"
        r"(?:那|那就|请|麻烦你?|还是|我想|我要|我|帮我|给我|快点?|赶紧|直接)*"
    )
    after = (
        r"(?: (?:please|pls|now|then|thanks|after all|instead|any ?more))*(?:一下|吧|啦|啊|呀|哈|哦|了|谢谢)*"
    )
    return re.compile(f"{before}(?:{'|'.join(patterns)}){after}")


_FILLER = _any_of(
    r"please|actually|oh|ok|okay|well|sorry|thanks|thank you|hi|hello|hey|wait|hold on|on second thoughts?",
    r"(?:thanks|thank you) anyway|sorry for the trouble|it works(?: fine)?|it'?s fine",
    r"谢谢你?|你好|您好|不好意思|抱歉|对不起|好的?|嗯+|哦|麻烦了|等等|想了想|想想",
)

_PERSON = (
    r"(?:(?:a|an|the|your|some) )?(?:(?:real|live|actual|human|customer service|support) )*"
    r"(?:human|human being|person|agent|operator|representative|rep|advis[eo]r|manager|supervisor|staff"
    r"|member of staff|staff member|someone|somebody|customer (?:service|support))"
)
_CHINESE_PERSON = r"(?:一?个)?(?:人工(?:客服|服务|坐席)?|真人(?:客服)?|活人|客服人员)"
_MAY_I = r"(?:(?:can|could|may) i|i (?:want|need|wish|would like|demand) to|i'?d like to|i wanna|let me)"
_WANTS_A_PERSON = _any_of(
    rf"(?:{_MAY_I} (?:please |just )?)?(?:talk|speak|chat) (?:to|with) {_PERSON}"
    r"(?: about (?:this|that|it|(?:my|the|an?) \w+))?",
    rf"(?:(?:can|could|would) you (?:please )?)?(?:transfer|connect|put|pass|hand) me "
    rf"(?:through |over )?(?:to|with) {_PERSON}",
    rf"(?:i (?:want|need)|i'?d like|get me|give me|(?:can|could) i (?:get|have)) {_PERSON}",
    r"(?:a )?(?:human|operator|representative|agent|(?:real|live|human) (?:person|human|agent|support))",
    rf"(?:能不能|可不可以|能否|能|可以|怎么|如何)?(?:帮我|给我)?(?:转接?到?|接入?|找|叫|换|联系|呼叫|需要)?"
    rf"(?:一?下)?{_CHINESE_PERSON}(?:吗|来)?",
    rf"(?:和|跟|与){_CHINESE_PERSON}(?:说话?|聊聊?|沟通|对话|讲话?)",
    r"有(?:真人|人工|活人)(?:客服)?吗|(?:转接?|找|联系)客服|(?:转人工){2,}",
)
#: What takes back a wish for a person, or makes it depend on something.
_RETRACTION = re.compile(
    r"\b(?:no|if|unless|otherwise|or|later|never ?mind|kidding|said|says|told|don'?t|not (?:now|yet))\b"
    r"|不用|不要(?!机器人)|不需要|不必|别|算了|如果|否则|不然|要是|不行|再不|的话|他说|她说"
)

_KINDS = {
    "refund": r"refund|money back|退款|退钱",
    "return": r"return|退货",
    "exchange": r"exchange|换货",
    "cancel": r"cancell?ation|取消",
}
_KIND = f"(?:{'|'.join(_KINDS.values())})"
_IDENTIFIER = r"#?[a-z]{0,4}-?\d[\da-z-]{2,}"
_REQUEST = (
    rf"(?:(?:my|the|that|this|a) )?(?:{_KIND}(?: request)?|request)"
    rf"(?: (?:for|of|on) (?:order )?{_IDENTIFIER})?"
)
_CHINESE_REQUEST = (
    rf"(?:我的|这个|那个|刚才的)?(?: ?{_IDENTIFIER} ?的?)?"
    rf"(?:{_KIND}的?(?:申请|请求)?|申请|请求)"
)
_TAKES_IT_BACK = _any_of(
    rf"(?:i (?:want to|would like to) |i'?d like to |i |you can )?"
    rf"(?:withdraw|cancel|retract|take back|drop|forget(?: about)?|never ?mind(?: about)?) {_REQUEST}",
    rf"i (?:do not|don'?t|no longer) (?:want|need) {_REQUEST}",
    rf"no need for {_REQUEST}|(?:no need to|do not|don'?t) (?:refund|return|exchange)(?: it| me| that)?",
    rf"(?:撤回|撤销|取消)(?:一下)?{_CHINESE_REQUEST}",
    rf"把?{_CHINESE_REQUEST}(?:撤回|撤销|撤|不要了|不用了|不需要了)",
    rf"(?:不用|不要|不想|不需要|不)(?:申请)?{_KIND}了|不申请了|(?:不用|不需要){_KIND}",
)
_KEEPS_THE_GOODS = _any_of(
    rf"(?:i am|i'?m|i will be|i'?ll be) keeping (?:it|them|the (?:item|order|product)s?|{_IDENTIFIER})",
    rf"(?:i think )?(?:i will|i'?ll|i want to|i'?d like to|i'?d rather"
    rf"|i(?:'?ve| have)? decided to|i'?m going to)"
    rf"(?: just)? keep (?:it|them|the (?:item|order|product)s?|{_IDENTIFIER})",
    rf"(?:{_IDENTIFIER} ?)?我?(?:决定|先)?(?:不用|不要|不想|不|别)退了",
    r"(?:东西|商品|这个)?我?(?:决定|还是)?(?:自己)?(?:留着|留下)(?:自己用|用)?",
)
_HAS_SECOND_THOUGHTS = _any_of(
    r"never ?mind(?: that| it)?|nvm|forget (?:about )?(?:it|that)",
    r"i(?:'?ve| have)? changed my mind|withdraw it|scratch that",
    r"算了|不用了|改变?主意了|撤回|撤销",
)
_GIVES_GOODS_UP = re.compile(r"refund|return|exchange|cancel|退|换|取消")

#: `plain` names what is taken back. `vague`, such as "never mind", means whatever was said last.
Withdrawal = Literal["plain", "vague"]


def _clauses(text: str) -> list[str]:
    clauses = (clause.strip() for clause in _CLAUSE_END.split(normalize(text)))
    return [clause for clause in clauses if clause and not _FILLER.fullmatch(clause)]


def asks_for_a_person(text: str) -> bool:
    """The other clauses may say anything but a retraction, since the person will read them."""
    if len(text) > MAX_CHARACTERS:
        return False
    clauses = _clauses(text)
    others = [clause for clause in clauses if not _WANTS_A_PERSON.fullmatch(clause)]
    if clauses[:1] == ["no"]:  # Before the wish, it only turns down what the agent last said.
        clauses.pop(0)
        others.pop(0)
    return len(others) < len(clauses) and not any(map(_RETRACTION.search, others))


def withdrawal_of(text: str, tool: str, values: Iterable[str]) -> Withdrawal | None:
    """How a message takes back the request to call `tool` with arguments that have these `values`."""
    if len(text) > MAX_CHARACTERS or _QUESTION.search(normalize(text)):
        return None
    clauses = _clauses(text)
    known = normalize(" ".join(values))
    for identifier in re.findall(_IDENTIFIER, " ".join(clauses)):
        if not re.search(rf"(?<![\da-z]){re.escape(identifier.lstrip('#'))}(?![\da-z])", known):
            return None
    readings = [_reading(clause, normalize(tool)) for clause in clauses]
    if not readings or None in readings:
        return None
    return "plain" if "plain" in readings else "vague"


def _reading(clause: str, tool: str) -> Withdrawal | None:
    if _HAS_SECOND_THOUGHTS.fullmatch(clause):
        return "vague"
    if _KEEPS_THE_GOODS.fullmatch(clause):
        return "plain" if _GIVES_GOODS_UP.search(tool) else None
    if not _TAKES_IT_BACK.fullmatch(clause):
        return None
    # 取消 is also the verb of "cancel my request", so that kind is only what is left when no other is named.
    named = [kind for kind, words in _KINDS.items() if re.search(words, clause.removeprefix("取消"))][:1]
    return "plain" if all(re.search(f"{kind}|{_KINDS[kind]}", tool) for kind in named) else None
