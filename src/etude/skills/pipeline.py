"""A pipeline: tool calls with bound arguments, joined by guards.

It is written as nested steps, which a person can read from top to bottom. As an automaton, each
step is a state, and its guard labels the edge into it and the edge that goes round it.
"""

import json
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Annotated, Any

from pydantic import (
    Discriminator,
    Field,
    FiniteFloat,
    PlainSerializer,
    PlainValidator,
    Tag,
    ValidationError,
    model_validator,
)

from etude.dsl.syntax import from_json, to_json
from etude.dsl.terms import Expr, Scalar, Term, expr, walk
from etude.episodes.episode import Frozen
from etude.errors import EtudeError
from etude.skills.json_layout import format_json
from etude.skills.odds import Odds
from etude.skills.preconditions import Preconditions, Shape
from etude.skills.request import Asides, Request, pieces_of
from etude.skills.statement import Statement
from etude.skills.thresholds import BadThreshold, expand_thresholds, name_thresholds

FORMAT = 2
FILE_NAME = "pipeline.json"

Bound = Annotated[
    Expr | Scalar, PlainValidator(lambda data: from_json(data)), PlainSerializer(to_json)
]


class AmountRange(Frozen):
    """What the examples showed of a number that is written."""

    largest: FiniteFloat
    signs: tuple[int, ...]


class Again(Frozen):
    """Reading again, for the next page or until something is ready."""

    when: Bound
    arguments: dict[str, Bound] = {}
    """Those that differ from the first call's."""
    most_seen: int = Field(gt=0)


class RecordShape(Frozen):
    """What one result or item was like before a write, where others of its tool were not."""

    of: Bound
    shape: Shape


class Step(Frozen):
    """One tool call, which is made if its guard, `when`, holds."""

    name: str
    tool: str
    when: Bound = True
    arguments: dict[str, Bound] = {}
    again: Again | None = None
    retries: int = Field(default=0, ge=0)
    retry_on: tuple[str, ...] = ()
    """The errors after which a read is tried again."""
    errors: tuple[str, ...] = ()
    """The errors after which the procedure goes on. Any other is a hand-back."""
    expects: tuple[Bound, ...] = ()
    """What held whenever this write was made. If one fails, that is a hand-back."""
    records: tuple[RecordShape, ...] = ()
    amounts: dict[str, AmountRange] = {}
    most_seen: int = Field(default=1, gt=0)
    """How often one task made this call."""
    odds: Odds | None = None
    """For a read that is made by its chances, which then give its arguments too."""
    templates: dict[str, str] = {}
    """A person's text for a `composed` argument. `{name}` is a slot or another argument."""

    @property
    def argument_names(self) -> list[str]:
        """Return the names of the arguments that it may pass."""
        return [*self.arguments, *(self.odds.arguments if self.odds else ())]

    @property
    def terms(self) -> list[Term]:
        again = [self.again.when, *self.again.arguments.values()] if self.again else []
        return [self.when, *self.arguments.values(), *again, *self.expects]


class Loop(Frozen):
    """Steps that are repeated for each item of the list `of`. The item is named `each`."""

    each: str
    of: Bound
    when: Bound = True
    steps: tuple["Node", ...]
    until: Bound = None
    """If given, it ends with the first round after which this holds, or else hands back."""

    @property
    def terms(self) -> list[Term]:
        return [self.when, self.of, self.until]

    @property
    def round_parts(self) -> dict[str, Expr]:
        """Return, by name, the references that one round keeps for the steps after the loop."""
        parts = {self.each: expr("item", self.each)}
        for node in self.steps:
            if isinstance(node, Loop):
                parts[node.each] = expr("rounds", node.each)
            else:
                parts[node.name] = expr("pages" if node.again else "result", node.name)
        return parts


def _node_kind(node: object) -> str:
    is_loop = isinstance(node, Loop) or (isinstance(node, dict) and "each" in node)
    return "loop" if is_loop else "step"


Node = Annotated[
    Annotated[Step, Tag("step")] | Annotated[Loop, Tag("loop")], Discriminator(_node_kind)
]
Loop.model_rebuild()


class Pipeline(Frozen):
    """With a `request` it covers a whole task. Without, it starts in the middle of one."""

    request: Request | None = None
    setting: Asides | None = None
    """Without a `request`, it writes only under a request whose clauses are all like these."""
    statement: Statement | None = None
    """Or it writes only once the user has agreed to a statement that is like this."""
    steps: tuple[Node, ...] = Field(min_length=1)
    answer: Bound = None
    preconditions: Preconditions = Preconditions()

    @property
    def tools(self) -> list[str]:
        return list(dict.fromkeys(step.tool for step in steps_in(self.steps)))

    @model_validator(mode="after")
    def _references_exist(self) -> "Pipeline":
        names = Counter(step.name for step in steps_in(self.steps))
        if names.total() > len(names):
            raise ValueError("two steps have the same name")
        slots = self.request.slots if self.request else ()
        known: dict[str, Container[str]] = {
            "slot": slots,
            "result": names,
            "error": names,
            "pages": names,
        }
        for part in exprs_in(self.steps):
            if part.op in known and part.name not in known[part.op]:
                raise ValueError(f"there is no {part.op} named {part.name!r}")
        for step in steps_in(self.steps):
            given = step.arguments.keys() - step.templates.keys()
            for _, name in (piece for t in step.templates.values() for piece in pieces_of(t)):
                if name is not None and name not in given and name not in slots:
                    raise ValueError(f"a template has {{{name}}}, which is no slot or argument")
        return self


def nodes_in(nodes: Sequence[Step | Loop]) -> Iterator[Step | Loop]:
    """Yield every step and loop, at any depth, in preorder."""
    for node in nodes:
        yield node
        if isinstance(node, Loop):
            yield from nodes_in(node.steps)


def steps_in(nodes: Sequence[Step | Loop]) -> Iterator[Step]:
    return (node for node in nodes_in(nodes) if isinstance(node, Step))


def exprs_in(nodes: Sequence[Step | Loop]) -> Iterator[Expr]:
    return (part for node in nodes_in(nodes) for term in node.terms for part in walk(term))


def rewritten(pipeline: Pipeline, change: Callable[[Expr], Term]) -> Pipeline:
    """Return the pipeline with a change made to every expression in its steps, innermost first."""

    def each(data: Any) -> Any:
        if isinstance(data, Expr):
            return change(Expr(data.op, each(data.args)))
        if isinstance(data, Step | Loop | Again | RecordShape):
            return data.model_copy(update=each(dict(data)))
        if isinstance(data, dict):
            return {key: each(value) for key, value in data.items()}
        return tuple(map(each, data)) if isinstance(data, tuple) else data

    return pipeline.model_copy(update={"steps": each(pipeline.steps)})


def with_steps(pipeline: Pipeline, change: Callable[[Step], Step]) -> Pipeline:
    """Return the pipeline with a change made to every step."""

    def each(node: Step | Loop) -> Step | Loop:
        if isinstance(node, Step):
            return change(node)
        return node.model_copy(update={"steps": tuple(map(each, node.steps))})

    return pipeline.model_copy(update={"steps": tuple(map(each, pipeline.steps))})


def with_templates(step: Step) -> Step:
    """Return the step with a person's template in place of each argument that has one."""

    def term_for(template: str) -> Term:
        parts: list[Term] = []
        for text, name in pieces_of(template):
            parts += [text, step.arguments.get(name, expr("slot", name))] if name else [text]
        return expr("text", *parts)

    written = {name: term_for(template) for name, template in step.templates.items()}
    return step.model_copy(update={"arguments": step.arguments | written, "templates": {}})


def dump_pipeline(pipeline: Pipeline) -> bytes:
    data = {
        "format": FORMAT,
        **name_thresholds(pipeline.model_dump(mode="json", exclude_defaults=True)),
    }
    return format_json(data).encode()


def parse_pipeline(content: bytes, place: str) -> Pipeline:
    """Return the pipeline in a file, or raise `EtudeError` naming `place` and what to correct."""
    try:
        data = json.loads(content)
        json.dumps(data, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise EtudeError(f"{place} holds half a character, such as \\ud83d. Remove it.") from None
    except (ValueError, RecursionError) as error:
        raise EtudeError(f"{place} is not valid JSON: {error}. Correct it.") from None
    written_as = data.pop("format", None) if isinstance(data, dict) else None
    if not isinstance(written_as, int):
        raise EtudeError(f'{place} is not a pipeline: it must be an object with "format": 2.')
    if written_as > FORMAT:
        raise EtudeError(
            f"{place} has format {written_as}, and this Etude reads up to {FORMAT}. Upgrade Etude."
        )
    try:
        return Pipeline.model_validate(expand_thresholds(data))
    except (BadThreshold, RecursionError) as error:
        raise EtudeError(f"{place}: thresholds: {error!s:.400}. Correct it.") from None
    except ValidationError as error:
        first = error.errors()[0]
        path = ".".join(str(part) for part in first["loc"] if part not in ("step", "loop"))
        cause = first["msg"].removeprefix("Value error, ")
        raise EtudeError(f"{place}: {path or 'steps':.200}: {cause:.400}. Correct it.") from None
