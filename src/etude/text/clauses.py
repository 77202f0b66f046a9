"""Sentences and clauses: where they end, what they are about, and whether they deny or ask."""

import re

from etude.text.lexicon import is_content
from etude.text.tokens import fold, has_han, singular, words

_SENTENCE_END = re.compile(
    r"(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bMr\.)(?<!\bDr\.)(?<=[.!?])\s+(?=[^a-z\s]|when\b|if\b)"
    r"|(?<=[。！？])(?![。！？”」])|\n"
)
COMMA = re.compile(r"\s?(?:,(?!\d{3})|[，：]|:(?=\s)|\s[-–—]+\s|->|→)\s*")
_CLAUSE_END = re.compile(r",(?!\d{3})|[，;；]|\b(?:but|and|though)\b|但是?|不过|而且")

_PEOPLE = """customer|user|client|caller|buyer|shopper|guest|visitor|prospect|person|member|player
    |patient|student|employee|reader|passenger|tenant|diner|travell?er"""
_SPEAKER = re.compile(
    rf"""(?ix)^(?:(?:(?:an?|the|any|our|my)\ )?(?:{_PEOPLE})s?|some(?:one|body)|any(?:one|body)
        |people|they|s?he|i|we|you(?:\ (?:need|have|want)\ to|\ are\ asked\ to)?|asked\ to)
        (?:\ |(?='(?:m|re|ve)\b))
    |^(?:客户|顾客|用户|客人|有人|对方|别人|买家|病人|学生|员工|[我你他她]们?)(?!的)"""
)
_NEGATION = re.compile(
    r"\b(?:not|no|never|cannot|non|without|avoid|refuse|unless)\b|n't\b"
    r"|不(?!过|错|管|仅|但|同|断|少)|没|(?<![特分区级类告性差个识])别(?!人|的)|勿|未(?!来)|非(?!常)|禁止"
)
_QUESTION = re.compile(
    r"""(?x)\?\W*$|[吗呢么]\W*$|是不是|有没有|怎么|为什么
    |^\W*(?:what|who|where|why|how|which|(?:can|could|do|would|will|are)\ (?:you|i))\b"""
)
_EMPTY = frozenset(["always", "already", "still", "got", "one", "有", "已", "经", "个", "要"])
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|e)$")
_INVERTIBLE = re.compile(r"(.{1,40}?) (is|are|was|were|can|will|ha(?:s|ve)(?= \w+e[dn] )) (.+)")


def sentences(text: str) -> list[str]:
    return [part.strip() for part in _SENTENCE_END.split(text) if part.strip()]


def clauses(sentence: str) -> list[str]:
    return [part.strip() for part in _CLAUSE_END.split(sentence) if part.strip()]


def without_speaker(clause: str) -> str:
    """Whoever speaks is "the customer", so that word tells no situation from another."""
    return _SPEAKER.sub("", clause) or clause


def is_negative(text: str) -> bool:
    return len(_NEGATION.findall(fold(text))) % 2 == 1


def without_negation(text: str) -> str:
    return _NEGATION.sub(" ", re.sub(r"\b(?:ca|wo|\w+)n't\b|不要|没有", " ", fold(text)))


def is_question(sentence: str) -> bool:
    return bool(_QUESTION.search(fold(sentence)))


def as_question(statement: str) -> str:
    """For the agent to put in its own words."""
    if has_han(statement):
        return f"{statement}吗？"
    parts = _INVERTIBLE.fullmatch(statement)
    if parts and not is_negative(statement):
        return f"{parts[2].capitalize()} {parts[1]} {parts[3]}?"
    return f"Is it true that {statement}?"


def telling_words(text: str) -> set[str]:
    """What a clause is about, whoever says it, and whether or not it is denied."""
    plain = without_negation(without_speaker(text))
    found = {word for word in words(plain) if is_content(word) and word not in _EMPTY}
    return {_ENDING.sub("", singular(word)) for word in found}


def contradict(one: str, other: str) -> bool:
    """Whether two actions are the same but for a denial, or but for a number."""
    denied, done = sorted((one, other), key=is_negative, reverse=True)
    ours, theirs = telling_words(denied), telling_words(done)
    if is_negative(denied) == is_negative(done):
        return bool(ours - theirs and theirs - ours) and all(map(str.isdigit, ours ^ theirs))
    theirs = {word for word in theirs if word in ours or not word.isdigit()}
    return bool(ours) and len(ours & theirs) >= 0.75 * len(ours | theirs)
