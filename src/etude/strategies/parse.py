"""Splitting a plain sentence into *when*, *if* and *do*, in English or Chinese, with no model."""

import re
from dataclasses import dataclass

from etude.skills.strategy import ALWAYS, Channel, Strategy, StrategyKind
from etude.text import lexicon
from etude.text.amounts import length_of, limit_in
from etude.text.clauses import COMMA, sentences
from etude.text.glossary import opens_with_a_verb
from etude.text.numerals import with_digits
from etude.text.tokens import has_han

MIN_PART = 2  # Chinese characters

_BULLET = re.compile(r"^(?:[-*•]|\d+[.)])\s+|^\d+、")
_LEADING_THEN = re.compile(f"^(?:{lexicon.pattern('rules.leading_then')})", re.IGNORECASE)
_LEAD_IN = re.compile(rf"^(?:{lexicon.pattern('rules.lead_in')})[\s,:，：]*", re.IGNORECASE)
_FOLLOWS_ON = lexicon.regex("rules.follows_on", re.IGNORECASE)
_NEXT_RULE = re.compile(rf"[;；]\s*(?={lexicon.pattern('rules.next_rule')})", re.IGNORECASE)
_PARENT = lexicon.regex("rules.parent", re.IGNORECASE)
_OPENING = re.compile(
    rf"^(?:(?P<how>{lexicon.pattern('rules.purpose')})|{lexicon.pattern('rules.situation')})",
    re.IGNORECASE,
)
_HAN_TIME = lexicon.regex("rules.marked_at_its_end", re.IGNORECASE)
_HAN_CLOSING = lexicon.regex("rules.closing", re.IGNORECASE)
_GOES_ON = re.compile(rf"^(?:{lexicon.pattern('rules.goes_on')})", re.IGNORECASE)
_LIST_END = lexicon.regex("rules.list_end", re.IGNORECASE)
_THEN = lexicon.regex("rules.then", re.IGNORECASE)
_TRAILING = lexicon.regex("rules.trailing", re.IGNORECASE)
_ASKS_WHETHER = lexicon.regex("rules.asks_whether", re.IGNORECASE)
_CONDITION = lexicon.regex("rules.condition", re.IGNORECASE)
_HAS_ELSE = re.compile(rf"{lexicon.pattern('rules.otherwise')}|[.。;；]\s*\S", re.IGNORECASE)
_STANDING = lexicon.regex("rules.standing", re.IGNORECASE)
_MANNER = lexicon.regex("rules.manner", re.IGNORECASE)
_THINKS = lexicon.regex("rules.thinks", re.IGNORECASE)
_BUILDS = lexicon.regex("rules.builds", re.IGNORECASE)
_MATTERS_MOST = lexicon.regex("rules.matters_most", re.IGNORECASE)
_EVERY_TASK = lexicon.regex("rules.every_task", re.IGNORECASE)
_JOINTS = lexicon.regexes("rules.joints")
_SPEAKER = lexicon.regex("clauses.speaker")
_STOPS = " .。!！,，;；"


@dataclass(frozen=True)
class SentenceParts:
    when: str
    do: str
    kind: StrategyKind = "goal"
    conditions: tuple[str, ...] = ()


def rules_in(text: str) -> list[str]:
    """Return the rules in a text. A sentence that opens none joins the one before on its line."""
    rules: list[str] = []
    for line in text.splitlines():
        said = sentences(_NEXT_RULE.sub(lambda end: f"{end[0]}\n", _BULLET.sub("", line.strip())))
        goes_on = (
            bool(rules) and not _BULLET.match(line.strip()) and _is_unfinished(rules[-1], line)
        )
        for sentence in said:
            if goes_on or (sentence is not said[0] and not _opens_a_rule(sentence, rules[-1])):
                rules[-1] += sentence if has_han(sentence) else f" {sentence}"
            else:
                rules.append(sentence)
            goes_on = False
    return [rule for rule in rules if any(map(str.isalpha, rule))]


def split(rule: str) -> SentenceParts | None:
    """Return a rule's parts, or None if it has no form that is known here."""
    text = " ".join(rule.replace("’", "'").split()).strip(_STOPS)
    is_standing = bool(_STANDING.search(text))
    text = _without_lead_in(text)
    is_standing = is_standing or bool(_STANDING.search(text) or _MANNER.match(text))
    parts = _leading(text) or _parent(text) or _trailing(text)
    if not parts and not _STANDING.match(text) and not _MANNER.match(text):
        parts = _unmarked(text)
    if parts and _EVERY_TASK.match(parts.when.strip(_STOPS)):
        return SentenceParts(ALWAYS, text)
    if parts and parts.when.strip(_STOPS) and parts.do.strip(_STOPS):
        return _with_conditions(parts)
    return SentenceParts(ALWAYS, text) if text and is_standing else None


def as_strategy(words: str, parts: SentenceParts, channel: Channel | None = None) -> Strategy:
    return Strategy(
        when=parts.when,
        conditions=parts.conditions,
        do=parts.do,
        words=words,
        kind=parts.kind,
        channel=channel or _channel(parts),
        priority=1 if _MATTERS_MOST.search(words) else None,
    )


def _is_unfinished(rule: str, next_line: str) -> bool:
    """Return whether a line was only wrapped."""
    if rule.endswith((",", "，")):
        return True
    return (
        rule[-1] not in ".。!！"
        and next_line.strip()[:1].islower()
        and not _OPENING.match(next_line.strip())
    )


def _opens_a_rule(sentence: str, previous: str) -> bool:
    """Return whether a sentence has a situation of its own.

    After "当X时，Y。", one with no opening word, such as 态度要好, only says more of what to do.
    """
    parts = None if _FOLLOWS_ON.match(sentence) else split(sentence)
    if parts is None or parts.when == ALWAYS:
        return False
    return _is_marked(sentence) or bool(_SPEAKER.match(sentence)) or not _is_marked(previous)


def _is_marked(sentence: str) -> bool:
    text = _without_lead_in(sentence)
    return bool(_leading(text) or _parent(text) or _trailing(text))


def _without_lead_in(text: str) -> str:
    while lead_in := _LEAD_IN.match(text):
        text = text[lead_in.end() :]
    return text


def _leading(text: str) -> SentenceParts | None:
    opening = _OPENING.match(text)
    rest = text[opening.end() :] if opening else text
    kind: StrategyKind = "how" if opening and opening["how"] else "goal"
    timed = _HAN_TIME.match(rest)
    if timed and not COMMA.search(timed[1]) and not _GOES_ON.match(timed[2]):
        return SentenceParts(timed[1], timed[2], kind)
    if not opening:
        return None
    commas = list(COMMA.finditer(rest))
    pieces = COMMA.split(rest)
    for at, comma in enumerate(commas, 1):
        is_last = at == len(commas)
        in_a_list = any(map(_LIST_END.match, pieces[at : min(at + 2, len(commas))]))
        if is_last or not (_GOES_ON.match(pieces[at]) or in_a_list):
            return SentenceParts(rest[: comma.start()], rest[comma.end() :], kind)
    for then in _THEN.finditer(rest):
        when = rest[: then.start()]
        if has_han(when) or (len(when.split()) > 2 and not when.endswith((" to", " you", " not"))):
            return SentenceParts(when, rest[then.end() :], kind)
    return _unmarked(rest, kind)


def _unmarked(text: str, kind: StrategyKind | None = None) -> SentenceParts | None:
    """Split Chinese at the word that starts the action: X就Y, X要Y, X可以Y.

    A situation that opens with a verb and has no subject is something that the agent does.
    """
    for joint in _JOINTS:
        for found in joint.finditer(text):
            when, do = text[: found.start()], text[found.end() :]
            if min(len(_SPEAKER.sub("", when)), len(do)) < MIN_PART:
                continue
            has_subject = _SPEAKER.match(when)
            is_event = has_subject or _LEADING_THEN.match(do) or not opens_with_a_verb(when)
            return SentenceParts(when, do, kind or ("goal" if is_event else "how"))
    return None


def _parent(text: str) -> SentenceParts | None:
    if not (found := _PARENT.match(text)):
        return None
    child, parent = filter(None, found.groups())
    return SentenceParts(child, parent, "parent")


def _trailing(text: str) -> SentenceParts | None:
    found = _TRAILING.match(text)
    if not found or _ASKS_WHETHER.search(text[: found.start("when")]):
        return None
    if lexicon.regex("negation.until", re.IGNORECASE).match(text):  # It matters until then.
        return None
    return SentenceParts(found["when"], found["do"])


def _with_conditions(parts: SentenceParts) -> SentenceParts:
    when, *conditions = (
        _HAN_CLOSING.sub("", p.strip(_STOPS)) for p in _CONDITION.split(parts.when)
    )
    do = _LEADING_THEN.sub("", parts.do) or parts.do
    joint = _CONDITION.search(do)
    # After "do", only a clause that governs all of it is a condition.
    if joint and joint.start() and not _HAS_ELSE.search(do) and _governs(do, joint):
        do, last = do[: joint.start()], do[joint.end() :]
        conditions.append(last.strip(_STOPS))
    if limit := limit_in(with_digits(when)):
        has_a_verb = lexicon.regex("rules.has_a_verb").search(when)
        is_clause = has_han(when) or has_a_verb or is_about_length(when)
        conditions.insert(0, when if is_clause else f"it is {limit.text}")
    return SentenceParts(when or parts.when, do, parts.kind, tuple(filter(None, conditions)))


def _governs(do: str, joint: re.Match[str]) -> bool:
    before, after = do[: joint.start()], do[joint.end() :]
    if COMMA.search(after) or lexicon.regex("rules.conjunction").search(before + joint[0]):
        return False
    if has_han(after):
        return not lexicon.regex("rules.next_case").search(joint[0])
    is_clause = lexicon.regex("rules.clause", re.IGNORECASE).match(after)
    return (
        bool(is_clause)
        and joint[0].strip(", ") != "but"
        and not _ASKS_WHETHER.search(before + joint[0])
    )


def is_about_length(text: str) -> bool:
    limit = limit_in(text)
    return limit is not None and length_of("", limit.amount.unit) is not None


def _channel(parts: SentenceParts) -> Channel:
    if _THINKS.match(parts.do):
        return "thinking"
    return (
        "building" if _BUILDS.search(parts.when) or is_about_length(parts.when) else "conversation"
    )
