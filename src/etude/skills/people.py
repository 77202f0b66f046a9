"""The names in a pipeline that may be people's, however many tasks were about them.

English names are known by their capitals, and Chinese ones by a surname and the dictionary.
"""

import re

from etude.dsl.terms import Expr, walk
from etude.skills.contents import texts_of_pipeline
from etude.skills.pipeline import Pipeline, exprs_in
from etude.skills.rarity import terms_in
from etude.skills.request import pieces_of
from etude.text.glossary import is_common_word, opens_with_a_surname
from etude.text.lexicon import is_content
from etude.text.tokens import HAN, words

_FULL_NAME = re.compile(r"[A-Z][a-z]+(?: [A-Z][a-z]+){1,2}")
_CAPITAL_WITHIN = re.compile(r"(?<=[\w,}] )[A-Z][a-z]+\b")
_CHINESE_NAME = re.compile(f"[{HAN}]{{2,3}}")
_HAN_RUN = re.compile(f"[{HAN}]+")


def people_listed_in(pipeline: Pipeline) -> set[str]:
    """Return its Chinese names, and the keys of any lookup table that are all full names."""
    parts = (*exprs_in(pipeline.steps), *walk(pipeline.answer))
    tables = (part.args[1] for part in parts if part.op == "lookup")
    keys = [list(map(str, table.args[::2])) for table in tables if isinstance(table, Expr)]
    listed = {name for names in keys if all(map(_is_a_full_name, names)) for name in names}
    # With no spaces to set it apart, a name is looked for at the end of a wording's phrases.
    wordings = pipeline.request.wordings if pipeline.request else ()
    phrases = (phrase for wording in wordings for phrase in _HAN_RUN.findall(wording))
    endings = (phrase[-size:] for phrase in phrases for size in (2, 3))
    return listed.union(filter(is_a_chinese_name, [*texts_of_pipeline(pipeline), *endings]))


def names_asked_for(pipeline: Pipeline) -> set[str]:
    """Return, as terms, the names that its requests hold as fixed text or as a slot's choices.

    One that only some of its tasks had is someone's. One that all had is a product's or a place's.
    """
    if pipeline.request is None:
        return set()
    wordings, slots = pipeline.request.wordings, pipeline.request.slots.values()
    capitals = terms_in("\n".join(_CAPITAL_WITHIN.findall("\n".join(wordings))))
    # "Cancel Order" holds no name where another wording has "order".
    fixed = " ".join(text for wording in wordings for text, _ in pieces_of(wording))
    plain = terms_in(" ".join(re.findall(r"\b[a-z]+", fixed)))
    choices = terms_in("\n".join(choice.title() for slot in slots for choice in slot.choices))
    return (capitals - plain) | {term for term in choices if " " in term}


def is_a_chinese_name(text: object) -> bool:
    """Return whether a text is a surname and one or two characters, and makes no word."""
    if not (isinstance(text, str) and _CHINESE_NAME.fullmatch(text)):
        return False
    has_a_word = any(map(is_common_word, {text, text[:2], text[-2:]}))
    return not has_a_word and all(map(is_content, text)) and opens_with_a_surname(text)


def _is_a_full_name(text: str) -> bool:
    return bool(_FULL_NAME.fullmatch(text)) and all(map(is_content, words(text)))
