"""Splitting a plain sentence into *when*, *if* and *do*, in English or Chinese, with no model."""

import re
from dataclasses import dataclass

from etude.skills.strategy import ALWAYS, Channel, Strategy, StrategyKind
from etude.text.amounts import length_of, limit_in
from etude.text.clauses import COMMA, sentences
from etude.text.tokens import has_han


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE | re.VERBOSE)


_IF = r"whenever|when|if|(?:every|each|any|next)\ ?time|as\ soon\ as|in\ case|before|after|while"
_HAN_IF = "如果|假如|要是|每当|一旦|只要|凡是|遇到|碰到|每次|下次|若是?|当(?![地前天然作成])"
_VERBS = """always|never|do\\ not|don't|please|you\\ (?:should|must)|ask|tell|say|offer|give|send
    |check|explain|apologi[sz]e|suggest|recommend|reply|answer|use|show|remind|calm|thank|stop
    |mention|point\\ out|escalate|refer|transfer|keep|respond|include|list|warn"""

_BULLET = _pattern(r"^(?:[-*•]|\d+[.)])\s+|^\d+、")
_LEAD_IN = _pattern(
    r"""^(?:(?:please|remember(?:\ that|\ to)?|from\ now\ on|in\ (?:the\ )?future|and|also
    |going\ forward|above\ all|most\ importantly)\b|请|记住|以后|今后|从现在起|另外)[\s,:，：]*"""
)
_FOLLOWS_ON = _pattern(
    r"^if\ (?:it|they|s?he|not|so|that|this|none)\b|^(?:如果|若)(?:是|不|没|[他她它])"
)
_NEXT_RULE = _pattern(rf"[;；]\s*(?=(?:when|if)\b|{_HAN_IF})")
_PARENT = _pattern(
    r"""^(.+?)\ is\ a\ (?:special\ )?(?:kind|type|case|form)\ of\ (.+)
    |^([^，]+?)是一种([^，]+)$|^([^，]+?)是([^，]+)的一种$"""
)
_OPENING = _pattern(
    rf"""^(?:(?P<how>(?:in\ order\ )?to\ (?!an?\ |the\ )|为了|要想|想要|要(?![是求]))
    |(?:{_IF}|once|for|during)\ |{_HAN_IF})"""
)
_HAN_TIME = _pattern(
    r"^(?:在)?(.{2,}?)(?:的时候|(?<![小及同暂随准按临平超])时(?![间期刻])|的话)[,，]?\ ?(.+)"
)
_HAN_CLOSING = _pattern(r"(?:的时候|(?<![小超])时|的话|的情况下?)$")
_GOES_ON = _pattern(
    r"^(?:(?:and|or|but|if|unless|provided|such\ as|like|for\ example)\b|并且|而且|且|或|但|如果)"
)
_LIST_END = _pattern(rf"^(?!(?:{_VERBS})\b)\w+\ (?:or|and)\ \w+$")
_THEN = _pattern(rf",?\ then\ |那么|那就|(?<![成迁将])就|(?<![规原否准])则|\ (?=(?:{_VERBS})\ )")
_TRAILING = _pattern(rf"(?P<do>.+?),?\ (?:only\ )?(?:{_IF})\ (?P<when>\S+\ .+)")
_ASKS_WHETHER = _pattern(
    r"\b(?:ask|check|see|know|tell|out|even|as|confirm)(?:\ them|\ the\ (?:user|customer))?\ if\ $"
)
_SUBJECT = r"(?:they|it|s?he|i|we|you|there|(?:the|their|his|her|my|its)(?:\ \w+){1,3})"
_VERB = (
    r"(?:'\w+|\ (?:is|are|am|was|were|has|have|had|do|does|did|can|already|\w+ed|costs)(?:n't)?\b)"
)
_CONDITION = _pattern(
    rf""",?\ (?:(?:and|but)\ )?(?:only\ )?(?:if|provided(?:\ that)?|as\ long\ as)\ |,?\ (?=unless\ )
    |,?\ (?:and|but)\ (?={_SUBJECT}{_VERB})|，?(?:并且|而且|且|如果|前提是)|，?(?=除非)"""
)
_HAS_ELSE = _pattern(r"\b(?:otherwise|else|if\ not)\b|否则|不然|[.。;；]\s*\S")
_STANDING = _pattern(
    r"""^(?:you\ (?:must|should)\ )?(?:always|never|do\ not|don't)\b
    |\b(?:at\ all\ times|from\ now\ on|(?:every|each|all)\ (?:your\ )?(?:repl|answer|response))
    |^(?:请|你)?(?:以后|今后|始终|总是|永远|一律|任何时候|绝不|不要|不得|禁止|从现在起)"""
)
_MANNER = _pattern(
    r"""^(?:be|stay|reply|answer|respond|speak|talk|use|keep|avoid|address|sign|call\ me)\b
    (?!.*\b(?:for|about|on|who)\b)|^(?:用.{1,8})?(?:回答|回复|说话|语气|保持)"""
)
_THINKS = _pattern(
    r"""^(?:first\ )?(?:think|consider\ (?=wh|how)|work\ out|figure\ out|ask\ yourself|reason)
    |^先?(?:想想|想一想|想清楚|思考|分析|判断|问自己)"""
)
_BUILDS = _pattern(
    r"""\b(?:writ(?:e|es|ing)|draft(?:s|ing)?)\ (?:an?|the)\b|\b(?:section|chapter|paragraph)s?\b
    |撰写|起草|章节|段落|小节|^你?写"""
)
_MATTERS_MOST = _pattern(r"above\ all|most\ importantly|before\ anything\ else|最重要|首要")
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
            if goes_on or (sentence is not said[0] and not _opens_a_rule(sentence)):
                rules[-1] += sentence if has_han(sentence) else f" {sentence}"
            else:
                rules.append(sentence)
            goes_on = False
    return [rule for rule in rules if any(map(str.isalpha, rule))]


def split(rule: str) -> SentenceParts | None:
    """Return a rule's parts, or None if it has no form that is known here."""
    text = " ".join(rule.replace("’", "'").split()).strip(_STOPS)
    is_standing = bool(_STANDING.search(text))
    while lead_in := _LEAD_IN.match(text):
        text = text[lead_in.end() :]
    parts = _leading(text) or _parent(text) or _trailing(text)
    if parts and parts.when.strip(_STOPS) and parts.do.strip(_STOPS):
        return _with_conditions(parts)
    return SentenceParts(ALWAYS, text) if text and (is_standing or _MANNER.match(text)) else None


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


def _opens_a_rule(sentence: str) -> bool:
    parts = None if _FOLLOWS_ON.match(sentence) else split(sentence)
    return parts is not None and parts.when != ALWAYS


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
    if re.match(r"(?i)(?:never|do not|don't) .* before ", text):  # it matters until that is done
        return None
    return SentenceParts(found["when"], found["do"])


def _with_conditions(parts: SentenceParts) -> SentenceParts:
    when, *conditions = (
        _HAN_CLOSING.sub("", p.strip(_STOPS)) for p in _CONDITION.split(parts.when)
    )
    do = re.sub(r"(?i)^(?:then |那么|那就|就|则)", "", parts.do) or parts.do
    joint = _CONDITION.search(do)
    # After "do", only a clause that governs all of it is a condition.
    if joint and joint.start() and not _HAS_ELSE.search(do) and _governs(do, joint):
        do, last = do[: joint.start()], do[joint.end() :]
        conditions.append(last.strip(_STOPS))
    if limit := limit_in(when):
        is_clause = has_han(when) or re.search(r"\b(?:is|are|was)\b", when) or is_about_length(when)
        conditions.insert(0, when if is_clause else f"it is {limit.text}")
    return SentenceParts(when or parts.when, do, parts.kind, tuple(filter(None, conditions)))


def _governs(do: str, joint: re.Match[str]) -> bool:
    before, after = do[: joint.start()], do[joint.end() :]
    if COMMA.search(after) or re.search(r"\band\b", before + joint[0]) or "且" in joint[0]:
        return False
    if has_han(after):
        return "如果" not in joint[0]
    is_clause = re.match(rf"(?ix)(?:unless\ )?{_SUBJECT}{_VERB}", after)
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
