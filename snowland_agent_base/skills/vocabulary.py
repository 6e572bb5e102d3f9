"""How much a word says about a message's topic.

Among three skills every word is rare, so rarity cannot tell "refund" from "time". These lists can.
"""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import pairwise

from ..core.text import HAN, normalize
from ..retrieval import terms
from ..retrieval.words import STOP_CHARACTERS

# Words that frame a request or a description, whatever it is about.
_FRAMING = """
    able absolutely across actually allow almost along already alright although always among another anyone
    anything anywhere appreciate around ask assist assistance available based became best brought bye came
    cant certain certainly cheers come could currently definitely detail detailed didnt different done dont
    e.g easily easy either else enough etc even ever every everyone everything excuse find fine gave get
    give given glad go going gone gonna good goodbye got gotten great handle hello help helper helpful hey
    hi hmm however im include including info information instead interested ive kind kindly know known lets
    like likely little look lot made make many may maybe mean mention might much must need never nice nope
    nothing now oh ok okay okey one particular perhaps plugin possible pretty probably provide quite rather
    really regarding related relevant request require right said say see seem several show simple simply
    since skill someone something somewhat sorry specific specifically still stuff sure take taken tell
    thank thanks thats thing think though thought told took tool totally try u upon ur use used useful user
    using usually various via wanna want way welcome well went whatever whats whenever whether wide wish
    within without wonder ya yeah yep yes yet youre
    一些 一点 不会 不是 不用 不能 不要 不过 不错 东西 事情 以便 以及 任何 但是 你好 使用 信息 关于 其他 其实
    内容 再见 包括 只是 可能 告诉 因为 因此 处理 多谢 好的 如果 客户 对于 就是 已经 帮助 帮忙 应该 当然 当用
    必须 您好 想要 感谢 我想 我要 或是 或者 所以 所有 技能 拜拜 提供 提到 时使 时候 是否 根据 比较 没有 然后
    特别 用于 用户 相关 真的 知道 而且 能不 能否 要求 觉得 询问 请求 谢谢 还是 还有 这样 进行 适用 通过 那样
    需要 非常 顾客 麻烦
"""
# Words of everyday talk. Alone they name no topic; they only add to other evidence.
_EVERYDAY = """
    ability accurate action activity actual add additional advanced afternoon age ago agree ai alive amazing
    amount answer anyway app area assistant away awesome back bad basic beautiful become begin believe
    benefit better big born boss bot bring build built busy call capable care case change chat chatbot check
    choose clear close common company complete comprehensive computer confident consider continue
    conversation cool correct cover create current daily date day deal decide depend describe difficult
    discover discuss doing dream early eat effective efficient enable end enjoy ensure entire evening
    exactly example excellent existence expect experience explain explore fact false family fast favorite
    favourite feature feel first focus follow forget free friend full fun funny general guess happen
    happening happy hard hate hear high hold home hope hour huge human idea important instant intelligent
    interesting involve issue job keep kid large last late later latest learn leave level life list listen
    live long love low main man matter meet mind minute moment month mood morning move name new next night
    normal number offer often old online open opinion option overall part pass past people perfect person
    personal piece place play pleasure point popular power prefer prepare present problem process proper
    purpose put question quick quickly range reach read ready real reason receive recent refer remain
    remember repeat response result robot run second serve service set share short side single situation
    sleep slow small soon sort sound speak special specify spend stand start stay step stop strong subject
    suggest support suppose talk task three time tired today tomorrow tonight top topic total true turn two
    type understand unique usual value variety view wait wake walk week weekend whole woman word work world
    wrong year yesterday young
    一样 一直 一般 一起 上午 下午 下次 不同 不太 不好 世界 中午 主要 之前 之后 了解 人工 今天 今年 介绍 以为
    以前 以后 休息 休闲 保持 再说 几点 出现 功能 助手 厉害 发现 可爱 吃饭 名字 周末 哈哈 喜欢 器人 回答 地方
    基本 多个 大家 好像 完成 实际 对话 工作 希望 平时 开始 开心 当前 心情 情况 意思 感觉 打算 提出 支持 放心
    方式 方法 无聊 早上 时刻 时间 明天 明白 昨天 晚上 晚安 智能 最近 有趣 朋友 机器 正确 每天 注意 清楚 现在
    理解 生活 直接 看看 真是 睡觉 确定 确认 立即 简单 经常 结束 结果 继续 聊天 聊聊 能力 自动 自己 表示 要是
    认为 认识 记得 说明 说话 辛苦 选择 遇到 重新 重要 问题 马上 高兴
"""
# What anything may be written on or sent as. They name a topic only in a phrase, such as "Word document".
_CARRIERS = """
    attachment content copy document file form link message note page paper send sheet table text
    文件 文档 资料 表单 页面 附件 链接 消息 发送
"""
FRAMING = 0.15
EVERYDAY = 0.5
TOPICAL = 1.0
# A Chinese character is part of many words, and a pair with a particle in it usually straddles two.
_CHARACTER = 0.1
_STRADDLING = 0.2
_NUMBER = 0.3

_HAN = re.compile(f"[{HAN}]")
_CAMEL_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|[-_./]")
_IDIOM = re.compile(r"\bin order (?:to|for|that)\b")
_PLURAL_ACRONYM = re.compile(r"\b([A-Z]{2,})s\b", re.ASCII)  # The stemmer leaves "PDFs" as it is.


def topic_terms(text: str) -> Counter[str]:
    return Counter(terms(_IDIOM.sub(" ", normalize(_PLURAL_ACRONYM.sub(r"\1", text)))))


def carrier_phrases(text: str) -> set[tuple[str, str]]:
    """The pairs of neighbouring terms that end in a word such as "document"."""
    pairs = pairwise(terms(text))
    return {pair for pair in pairs if pair[1] in _carriers() and weight(pair[0]) == EVERYDAY}


@cache
def _carriers() -> frozenset[str]:
    return frozenset(terms(_CARRIERS))


def spelled_out(name: str) -> str:
    """`pdf-processing` and `PdfProcessing` as words."""
    return _CAMEL_JOINT.sub(" ", name)


@lru_cache(maxsize=16384)
def weight(term: str) -> float:
    if _HAN.match(term):
        if len(term) == 1:
            return _CHARACTER
        if not STOP_CHARACTERS.isdisjoint(term):
            return _listed().get(term, _STRADDLING)
    elif term.isdigit() or len(term) == 1:
        return _NUMBER
    return _listed().get(term, TOPICAL)


def fragments(words: Iterable[str]) -> list[str]:
    """Runs of four letters, by which "crypto" finds "cryptocurrency" and a misspelling finds its word."""
    padded = [f" {word[:30]} " for word in words if word.isascii() and weight(word) >= EVERYDAY]
    return [word[start : start + 4] for word in padded for start in range(len(word) - 3)]


@cache
def _listed() -> dict[str, float]:
    return dict.fromkeys(terms(_EVERYDAY + _CARRIERS), EVERYDAY) | dict.fromkeys(terms(_FRAMING), FRAMING)
