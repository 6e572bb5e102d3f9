"""How much a word says about a message's topic.

Among three skills every word is rare, so rarity cannot tell "refund" from "time". These lists can.
"""

import re
from collections import Counter
from functools import cache

from ..core.text import HAN, normalize
from ..retrieval import terms
from ..retrieval.words import STOP_CHARACTERS

# Words that frame a request or a description, whatever it is about.
_FRAMING = """
    able actually allow already always anyone anything appreciate ask assist assistance available based best
    bye certain cheers come could currently detail detailed different done e.g easily easy else enough etc
    even ever every everyone everything excuse find fine give glad go going gonna good goodbye got get great
    handle hello help helpful hey hi hmm however include including info information instead interested kind
    kindly know like likely little look lot made make many may maybe mean mention might much must need never
    nice nope nothing now oh ok okay one particular perhaps possible pretty provide quite rather really
    regarding related relevant request require right said say see seem several show simple simply skill
    someone something sorry specific specifically still stuff sure take tell thank thanks thing think though
    told tool try use used useful user using various via wanna want way welcome well whenever whether wish
    within without wonder yeah yep yes yet dont im ive whats thats cant didnt youre ya u ur
    你好 您好 谢谢 感谢 多谢 再见 拜拜 好的 用户 客户 顾客 使用 需要 想要 我想 我要 帮助 帮忙 麻烦 能否 能不 不能 是否 知道
    告诉 提到 提供 相关 进行 包括 适用 用于 时使 技能 没有 不是 不要 不用 不会 不错 还是 还有 但是 如果 因为 所以 或者 已经 可能
    应该 必须 非常 真的 觉得 东西 事情 一些 一点 这样 那样 其他 任何 所有 关于 通过 以及 当用 询问 要求 请求 处理 信息 内容
"""
# Words of everyday talk. One of them is no topic; several together, or in a skill's name, may be.
_EVERYDAY = """
    add afternoon age ago ai alive amazing answer app around assistant awesome away back bad beautiful become
    begin believe better big born boss bot bring build built busy call care change chat chatbot check choose
    close company complete computer conversation cool correct create current daily date day doing dream early
    eat end enjoy evening exactly excellent existence experience explain fact false family fast favorite
    favourite feel first follow free friend full fun funny happen happy hard hate hear high home hope hour human
    idea important interesting job keep last late later latest learn leave life list listen live long love
    low matter meet mind minute moment month morning move name new next night number old online open part
    people perfect person personal place play pleasure point prefer problem purpose put question quick quickly
    read ready real reason remember repeat response robot run second set share short sleep slow small soon
    sort sound speak spend start stay step stop support talk task time tired today tomorrow tonight top true
    turn two three type understand wait week weekend whole word work world wrong year yesterday
    今天 明天 昨天 现在 最近 时间 时候 几点 早上 上午 中午 下午 晚上 晚安 周末 名字 喜欢 开心 高兴 工作 生活 朋友 问题 回答
    聊天 说话 对话 机器 器人 智能 人工 助手 开始 结束 完成 继续 明白 理解 意思 吃饭 睡觉 休息 辛苦 厉害 自己 大家 地方 世界
    支持 功能 方法 方式 情况 结果 正确 确定 确认 之前 之后 以后 以前 当前 多个 不同 直接 简单 重要 介绍 看看 说明
"""
FRAMING, EVERYDAY, TOPICAL = 0.1, 0.35, 1.0
# A Chinese character is part of many words, and a pair with a particle in it usually straddles two.
_CHARACTER, _STRADDLING, _NUMBER = 0.1, 0.2, 0.3

_HAN = re.compile(f"[{HAN}]")
_CAMEL_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|[-_./]")
_IDIOM = re.compile(r"\bin order (?:to|for|that)\b")
_PLURAL_ACRONYM = re.compile(r"\b([A-Z]{2,})s\b", re.ASCII)  # The stemmer leaves "PDFs" as it is.


def topic_terms(text: str) -> Counter[str]:
    return Counter(terms(_IDIOM.sub(" ", normalize(_PLURAL_ACRONYM.sub(r"\1", text)))))


def spelled_out(name: str) -> str:
    """`pdf-processing` and `PdfProcessing` as words."""
    return _CAMEL_JOINT.sub(" ", name)


def weight(term: str) -> float:
    if _HAN.match(term):
        if len(term) == 1:
            return _CHARACTER
        if not STOP_CHARACTERS.isdisjoint(term):
            return _listed().get(term, _STRADDLING)
    elif term.isdigit() or len(term) == 1:
        return _NUMBER
    return _listed().get(term, TOPICAL)


@cache
def _listed() -> dict[str, float]:
    return dict.fromkeys(terms(_EVERYDAY), EVERYDAY) | dict.fromkeys(terms(_FRAMING), FRAMING)
