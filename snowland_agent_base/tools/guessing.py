"""What a tool that names no `effect` probably does, from its name and description.

A write that is taken for a read may be repeated, so whatever says that it changes something is believed.
"""

import re
from typing import Literal

from ..core.text import normalize

Guess = Literal["read", "write"] | None


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_READS = _words("""
    get list find search look lookup query fetch read check view show describe count retrieve calculate calc
    compute estimate preview validate track browse inspect is has can compare recall
""")
_CHANGES = _words("""
    accept activate add adjust append apply approve archive assign ban buy cancel capture change checkin
    checkout clear close confirm create deactivate decline deduct delete deploy destroy disable disburse
    dispatch drop edit enable enroll erase escalate forget freeze give grant insert invite issue lock make
    mark merge modify move notify patch pay place publish put rebook redeem register reimburse reject remit
    remove rename renew reorder replace reschedule resend reserve reset restart restore reverse revoke save
    sell send set settle submit subscribe suspend swap terminate topup unblock unfreeze unlock unsubscribe
    update upgrade downgrade upload upsert void waive withdraw write award compensate repay recharge cashout
""")
# These name a change in `refund_order`, and a thing in `refund_status`.
_CHANGES_OR_THINGS = _words("""
    bill block book charge credit debit deposit email exchange order payment payout post purchase refund
    return schedule ship sms transfer wire chargeback
""")
_FACTS = _words("""
    availability balance calculator count date detail details eligibility estimate eta faq fee fees history
    info information limit limits list log lookup methods options policy price quote rate rates report rule
    rules search state status summary terms total tracking
""")
_PARTICLES = {("check", "in"), ("check", "out"), ("top", "up"), ("sign", "up"), ("cash", "out")}
# In `refund_balance` and `charge_fee` the second word is the money that moves, and no fact to look up.
_MOVES_MONEY = re.compile(
    r"(?:refund|transfer|wire|payout|debit|charge)(?: \w+)? balance|(?:refund|charge)(?: \w+)? fees?"
)
_JOINS = _words("and or then")
_ARITHMETIC = re.compile(r"^(?:add|adds)(?: up)?$|\b(?:numbers|integers|sum|plus|a and b)\b")
_PREAMBLE = re.compile(
    r"^(?:(?:use|call) (?:this|the|it)(?: tool| function)? to|this (?:tool|function)(?: will)?|used to"
    r"|tool to) "
)

_CHINESE_READS = re.compile("查询|查看|查找|获取|搜索|检索|列出|计算|读取|检查|估算|^查")
_CHINESE_CHANGES = (
    "退款|退货|换货|支付|付款|扣款|打款|转账|汇款|充值|提现|下单|购买|取消|撤销|修改|更改|更新|创建|新建"
    "|添加|删除"
    "|发送|发放|提交|预订|预约|冻结|解冻|注销|开具|开通|关闭|设置|绑定|办理|发起|保存"
    "|退钱|退费|返现|赔付|赔偿|补偿|补发|发券|发红包|缴费|还款|扣费|挂失|退订|改签|退票"
)
_CHINESE_FACT = re.compile(
    "(?:退款|退货|换货|支付|转账|充值|预约|预订|退费|返现|赔付|赔偿|补偿|缴费|还款|改签|退票)的?"
    "(?:状态|政策|记录|进度|规则|详情|方式|说明)"
)


def guess_effect(name: str, description: str | None) -> Guess:
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    sentence = re.split(r"[.。\n](?:\s|$)|。", normalize(description or ""))[0]
    if words[:1] == ["add"] and (_ARITHMETIC.search(" ".join(words)) or _ARITHMETIC.search(sentence)):
        return None
    described = _from_sentence(sentence) or _from_chinese(sentence)
    guesses = (_from_name(words, described) or _from_chinese(normalize(name)), described)
    if "write" in guesses:
        return "write"
    return "read" if "read" in guesses else None


def _from_name(words: list[str], described: Guess) -> Guess:
    for first, second in zip(words, words[1:], strict=False):  # noqa: RUF007
        if (first, second) in _PARTICLES and words[-1] not in _FACTS:
            return "write"
        if first in _JOINS and second in _CHANGES | _CHANGES_OR_THINGS and words[-1] not in _FACTS:
            return "write"
    for position, word in enumerate(words):
        if word in _READS:
            return "read"
        if word in _CHANGES:
            return "write"
        if word in _CHANGES_OR_THINGS:
            return _from_verb_or_thing(word, words[position + 1 :], described)
    return "read" if words and words[-1] in _FACTS else None


def _from_verb_or_thing(word: str, following: list[str], described: Guess) -> Guess:
    if any(each in _CHANGES for each in following):
        return "write"
    if described != "read" and _MOVES_MONEY.fullmatch(" ".join([word, *following])):
        return "write"
    if following and (following[-1] in _FACTS or following[-1] in _READS or following[0] in _READS):
        return "read"
    # A tool that is called `order` and "looks up an order" is a read. One called `refund` never is.
    is_often_a_thing = word in ("order", "payment", "bill", "book", "email", "post", "schedule", "credit")
    return "read" if is_often_a_thing and described == "read" else "write"


def _from_sentence(sentence: str) -> Guess:
    words = re.findall("[a-z]+", _PREAMBLE.sub("", sentence))
    if not words:
        return None
    # "Returns the balance" says nothing of a parcel's return, and "Gives" or "Makes" little more.
    changes = (_CHANGES | _CHANGES_OR_THINGS) - {"return", "give", "make"}
    verb = {words[0], words[0].removesuffix("s"), words[0].removesuffix("es"), words[0].replace("ies", "y")}
    names_a_fact = bool(verb & _CHANGES_OR_THINGS) and any(word in _FACTS for word in words[1:2])
    if verb & changes and not names_a_fact and not _ARITHMETIC.search(sentence):
        return "write"
    for joined in re.findall(r"\b(?:and|then) ([a-z]+?)s? (?:it|them|the|an?|its)\b", sentence):
        if joined in changes:
            return "write"
    if re.match(
        r"(?:process|initiate|perform|execute|start|make|give)\w* .{0,20}(?:refund|pay|transfer)", sentence
    ):
        return "write"
    return "read" if verb & _READS - {"is", "has", "can"} else None


def _from_chinese(text: str) -> Guess:
    if re.search(f"(?:并且?|然后|后)(?:{_CHINESE_CHANGES})", text):
        return "write"
    change = re.search(_CHINESE_CHANGES, _CHINESE_FACT.sub("", text))
    read = _CHINESE_READS.search(text)
    if read and (change is None or read.start() <= change.start() or read.end() == len(text)):
        return "read"
    if change:
        return "write"
    return "read" if _CHINESE_FACT.search(text) else None
