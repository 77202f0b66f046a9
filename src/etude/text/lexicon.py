"""Words whose job is the same in any domain."""

import re

from etude.text.tokens import fold, has_han, name_words, words


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


CAUTION = _set("""
    not no never nor neither none nothing cannot dont t without stop undo instead rather
    except excluding exclude besides apart aside but however although though other
    if unless only when whenever once until till provided assuming whether else otherwise or
    before after later tomorrow tonight twice again half maybe should wait
    then also next perhaps nobody via dozen daily weekly monthly asap today
    monday tuesday wednesday thursday friday saturday sunday
    不 别 勿 没 非 除 如果 假如 要是 只 仅 但 吗 算了 并且 然后 顺便 另外 等到 下周
    大家 今天 后天 大约
    否则 或 以外 之外 之前 之后 以后 明天 稍后 一半 两次
""")
"""They negate, restrict or put off a request. The `t` is what is left of `don't`."""

CONDITIONS = _set("if unless whether provided assuming 如果 假如 要是")

HEDGES = _set("""
    skip skipping omit omitting leave leaving keep keeping ignore ignoring minus avoid avoiding
    refrain hold forget sparing save against refuse decline withdraw retract reverse pretend
    long case condition conditional depending depends subject providing supposing suppose assume
    contingent whenever while wherever whichever rest remaining remainder further extra additional
    partial partially partly part portion percent second third double both more less fewer
    over under above below within cheaper dearer
    保留 跳过 暂 先 部分 前提 若 一旦 超过 低于 第二
""")
"""They often do the same. Examples can explain them, and a model's word cannot."""

GRAMMAR = _set("""
    a an the this that these those it its i me my we us our you your he him his she her they them
    their s m d ll re ve is are was were be been am do does did has have had will would can could
    to of for from in on at by with about into as and also then too plus so all any each every
    both there here what which who how why where now just
    everything everyone anything anyone something someone whatever whoever 谁 什么 哪 所有 全部
    的 了 和 与 及 并 也 再 把 给 是 在 我 你 他 她 它 们 这 那 吗 呢 吧 都 从 到
""")

COURTESY = _set("please pls kindly thanks thank cheers hi hello hey 请 谢 您好 你好 麻烦")

LIST_SEPARATOR = re.compile(r"\s*(?:,\s*and\b|,(?!\d{3}\b)|\band\b|&|[、，和及与])\s*")

_STATUS_NAMES = _set("status state stage phase type kind result outcome")
_IDENTITY_NAMES = _set("""
    id ids uuid key ref number no name username user login email phone owner customer account zip
""")


def words_among(text: str, lexicon: frozenset[str]) -> set[str]:
    """The entries of a lexicon that a text uses."""
    found = set(lexicon.intersection(words(text)))
    if "t" in found and "n't" not in fold(text):
        found.remove("t")
    if has_han(text):
        found.update(entry for entry in lexicon if has_han(entry) and entry in text)
    return found


def is_content(word: str) -> bool:
    return word.isalnum() and word not in GRAMMAR and word not in COURTESY and word not in CAUTION


def names_a_status(name: str) -> bool:
    if name_words(name)[-1:] == ["code"]:  # but not a postal or a country code
        return set(name_words(name)) <= {"code", "status", "error", "exit", "return", "http"}
    return "状态" in name or not _STATUS_NAMES.isdisjoint(name_words(name)[-1:])


def names_an_identity(name: str) -> bool:
    """Whether a field of this name says who or which, rather than how much or in what state."""
    in_chinese = name.endswith(("名", "号", "用户", "客户"))
    return in_chinese or not _IDENTITY_NAMES.isdisjoint(name_words(name)[-1:])
