"""The terms that a skill may have taken from episodes, as opposed to Etude's own wording.

A form's JSON is walked field by field, so a field that is added later is covered too. The prose
that Etude writes around it, in `SKILL.md` and in evidence, counts only where it quotes.
"""

import re
from collections.abc import Iterator
from keyword import kwlist
from typing import Any, get_args

from pydantic import BaseModel

from etude.dsl.operators import OPERATORS
from etude.dsl.terms import Expr, is_op
from etude.skills import cue, pipeline, preconditions, program, strategy, workflow
from etude.skills.call_graph import pipeline_of
from etude.skills.odds import Scorecard
from etude.skills.pipeline import Pipeline, steps_in
from etude.skills.rarity import IDENTIFYING_DIGITS, is_identifier, terms_in
from etude.skills.request import pieces_of
from etude.skills.skill import Evidence, Skill
from etude.skills.standard import MAIN_FILE
from etude.text.tokens import name_words
from etude.text.values import CHUNK, ValueKind

COMPILERS = ("task-compiler", "read-compiler")
"""The authors that ask no model, so that their names and reasons are in Etude's own words."""
LESSONS = "lessons"

# What Etude calls skills, slots and the parts of a value. `Aa` is the form of a name.
_OWN_WORDS = "ahead step plan task lesson strategy guide json key value item quoted Aa"
_OWN_TERMS = terms_in(" ".join([_OWN_WORDS, *get_args(ValueKind)]))
_PYTHON_TERMS = terms_in(" ".join([*kwlist, *program.RESERVED]))

_DIGEST_FIELDS = ("digests", "instructions", "descriptions")
_NAME_FIELDS = ("name", "each")
_BOUNDS = ("less", "above")
_QUOTED = re.compile(r"""(?<!\w)(?:"([^"\n]*)"|'([^'\n]*)'|`(?!etude )([^`\n]*)`)(?!\w)""")


def terms_of(skill: Skill) -> set[str]:
    """Return the terms of a skill's name, its files and its evidence."""
    texts, own = [skill.name.replace("-", " ")], set(_OWN_TERMS)
    if skill.author not in COMPILERS and skill.form != "pipeline":
        texts.append(skill.description)
    for path, content in skill.files.items():
        texts += _texts_of_file(skill, path, content)
    if _only_quotes(skill):
        texts = [*map(_quoted_in, texts), *_cues_of(skill)]
    elif skill.form == "pipeline":
        own |= _interface_of(pipeline_of(skill))
    elif skill.form == "program":
        own |= _PYTHON_TERMS
    return (terms_in("\n".join(texts)) | terms_quoted_by(skill.evidence)) - own


def terms_of_pipeline(compiled: Pipeline) -> set[str]:
    """Return the terms of a pipeline that the compiler made."""
    texts = texts_of_pipeline(compiled)
    return terms_in("\n".join(texts)) - _OWN_TERMS - _interface_of(compiled)


def texts_of_pipeline(found: Pipeline) -> Iterator[str]:
    """Yield each text that a pipeline holds, as a whole."""
    return _texts_in(found, is_compiled=True)


def terms_of_wording(wording: str) -> set[str]:
    return terms_in("\n".join(text for text, _ in pieces_of(wording)))


def seen_in(sign: str) -> str:
    """Return what a scorecard's sign has from a conversation: after its colon, or in quotes."""
    return sign.partition(": ")[2] or sign.partition("“")[2]


def terms_quoted_by(evidence: Evidence | None) -> set[str]:
    """Return the terms that Etude's account of a test quotes, and the identifiers in it."""
    text = f"{evidence.summary}\n{evidence.lacks or ''}" if evidence else ""
    return terms_in(_quoted_in(text)).union(filter(is_identifier, re.findall(CHUNK, text.lower())))


def _quoted_in(text: str) -> str:
    return "\n".join(found[found.lastindex or 0] for found in _QUOTED.finditer(text))


def _only_quotes(skill: Skill) -> bool:
    """Return whether it is a coding lesson in Etude's sentences, around the commands it quotes.

    A rule in a person's own words always waits for approval.
    """
    return skill.author == LESSONS and bool(skill.evidence and not skill.evidence.lacks)


def _cues_of(skill: Skill) -> Iterator[str]:
    """Yield the commands, paths and words at which a coding lesson is shown."""
    if content := skill.files.get(cue.FILE_NAME):
        found = cue.parse_cue(content, skill.name).model_copy(update={"brief": ""})
        yield from _texts_in(found, is_compiled=False)


def _texts_of_file(skill: Skill, path: str, content: bytes) -> Iterator[str]:
    """Yield a file's text. Of a form with a file of its own, `SKILL.md` only puts that in words."""
    place = f"{skill.name}/{path}"
    if path == pipeline.FILE_NAME:
        yield from _texts_in(pipeline.parse_pipeline(content, place), skill.author in COMPILERS)
    elif path == preconditions.FILE_NAME:
        yield from _texts_in(preconditions.parse_preconditions(content, place), is_compiled=True)
    elif path == workflow.FILE_NAME:
        yield from _texts_in(workflow.parse_workflow(content, place), is_compiled=False)
    elif path == cue.FILE_NAME:
        yield from _texts_in(cue.parse_cue(content, place), is_compiled=False)
    elif path == strategy.FILE_NAME:
        yield from _texts_in(strategy.parse_strategy(content, place), is_compiled=False)
    elif path != MAIN_FILE or not _is_explanation(skill):
        yield content.decode(errors="replace")


def _is_explanation(skill: Skill) -> bool:
    """Return whether Etude wrote its `SKILL.md` from its form's file, and no model did."""
    if skill.form == "pipeline":
        return skill.author in COMPILERS
    return skill.form in ("workflow", "strategy")


def _texts_in(data: Any, is_compiled: bool) -> Iterator[str]:
    """Yield each text and long number in a form's data, but for the words of its schema."""
    if isinstance(data, Expr):
        data = _operands(data, is_compiled)
    elif isinstance(data, Scorecard):
        data = list(map(seen_in, data.signs))
    elif isinstance(data, BaseModel):
        yield from _texts_of_fields(data, is_compiled)
    if isinstance(data, dict):
        data = [*data, *data.values()]
    if isinstance(data, list | tuple):
        for item in data:
            yield from _texts_in(item, is_compiled)
    elif isinstance(data, str) or (type(data) is int and len(str(data)) >= IDENTIFYING_DIGITS):
        yield str(data)


def _texts_of_fields(model: BaseModel, is_compiled: bool) -> Iterator[str]:
    skipped = (*_DIGEST_FIELDS, *_NAME_FIELDS) if is_compiled else _DIGEST_FIELDS
    for name, field in type(model).model_fields.items():
        if name not in skipped:
            members = _members_of(field.annotation)
            texts = _texts_in(getattr(model, name), is_compiled)
            yield from (text for text in texts if text not in members)


def _members_of(annotation: object) -> set[str]:
    """Return the texts that the `Literal` types in an annotation allow."""
    if isinstance(annotation, str):
        return {annotation}
    return set[str]().union(*map(_members_of, get_args(annotation)))


def _operands(term: Expr, is_compiled: bool) -> list[object]:
    """Return its arguments, less variants, bounds on amounts, and Etude's names and reasons."""
    operator = OPERATORS[term.op]
    if is_op(term, *_BOUNDS):
        return [argument for argument in term.args if not isinstance(argument, int)]
    if is_compiled and is_op(term, "open", "composed", "result", "error", "pages", "item"):
        return []
    return [argument for argument in term.args if argument not in operator.variants]


def _interface_of(found: Pipeline) -> set[str]:
    """Return the terms of the tools that it calls and of their arguments, which are no user's."""
    names = [name for step in steps_in(found.steps) for name in (step.tool, *step.argument_names)]
    return terms_in(" ".join([*names, *(word for name in names for word in name_words(name))]))
