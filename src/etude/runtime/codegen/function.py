"""The whole file: imports, a signature, a docstring, and the steps."""

import textwrap
from collections.abc import Callable, Collection, Sequence

from etude.dsl.terms import Expr, Term, constant, expr, walk
from etude.runtime.arguments import called_by_name
from etude.runtime.checks import HEADROOM
from etude.runtime.codegen.layout import WIDTH, docstring, fitted, indented, literal
from etude.runtime.codegen.naming import name_outcomes
from etude.runtime.codegen.steps import Body, expecting, too_often
from etude.runtime.codegen.terms import TermWriter
from etude.runtime.sandbox.builtins import MODULE, NAMES
from etude.skills.call_graph import pipeline_of
from etude.skills.outline import Branch, OutlineEntry, outline
from etude.skills.pipeline import (
    Loop,
    Pipeline,
    Step,
    exprs_in,
    nodes_in,
    rewritten,
    steps_in,
    with_steps,
    with_templates,
)
from etude.skills.program import function_name, is_plain_name
from etude.skills.request import pieces_of
from etude.skills.skill import PERSON, Skill
from etude.text.tokens import has_han

COMMONEST_WORDINGS = 6
"""The shortest of this many is the docstring."""

_NEEDED = ("any", "bool", "error", "int", "len", "max", "min", "partial", "round", "sum")
"""The names that a parameter must not hide."""

# What a pipeline may know besides its slots: a parameter, its type and default, and its meaning.
_CONTEXT = {
    "request": ("wording", "str | None = None", "The request, without the values above."),
    "instructions": ("instructions", "str | None = None", "The system prompt."),
    "today": ("today", "str | None = None", "Today's date, as YYYY-MM-DD."),
    "shown": ("shown", "list[str] = []", "The parts of the latest results."),
    "said": ("said", "list[str] | None = None", "The user's messages."),
    "earlier": ("earlier", "dict[str, list] = {}", "Each tool's results so far."),
    "calls": ("calls", "dict[str, list] = {}", "Each tool's calls, as arguments and result."),
    "statement": ("statement", "str | None = None", "What the agent said that it would do."),
    "assented": ("assented", "bool = False", "Whether the user agreed to this very call."),
    "just_after": ("just_after", "list[str] = []", 'The tools that just answered, or [""].'),
    "has_written": ("has_written", "bool = False", "Whether anything has been written."),
}
_FOR_ODDS = (
    ("messages", "list[dict] = []", "The conversation so far, as OpenAI chat messages."),
    ("writes", "list[str] = []", "The tools that write."),
)


def as_python(skill: Skill, is_write: Callable[[str], bool], skills: Collection[str] = ()) -> str:
    """Return a pipeline as the source of a program that makes the same calls.

    `skills` has the names of other skills, which a tool's name must not be mistaken for.
    """
    pipeline = rewritten(
        called_by_name(with_steps(pipeline_of(skill), with_templates)), _surest_first
    )
    name = function_name(skill.name)
    slots = pipeline.request.slots if pipeline.request else {}
    spoken_for = {name, *NAMES, *slots, *map(function_name, skills), "partial", "error"}
    plain = frozenset(t for t in pipeline.tools if is_plain_name(t) and t not in spoken_for)
    unsure: set[Expr] = set()
    for _ in range(2):  # The first time shows which variables must start as None.
        lists = frozenset(expr("slot", key) for key, slot in slots.items() if slot.many)
        writer = TermWriter(
            {}, set(), plain | {name, "partial", "error", "n"} | NAMES, lists, unsure=unsure
        )
        parameters, notes = _parameters(pipeline, writer)
        name_outcomes(pipeline, is_write, writer)
        lines = _statements(pipeline, is_write, plain, writer)
    head = _imports(lines, writer, _defers(pipeline, is_write))
    about = "\n\n".join(filter(None, [_summary(skill, pipeline), notes]))
    return "\n".join(
        [
            *([*head, ""] if head else []),
            *fitted(f"def {name}({', '.join(parameters)}):"),
            *indented(docstring(about)),
            *(part for line in indented(lines) for part in fitted(line)),
            "",
        ]
    )


def _imports(body: Sequence[str], writer: TermWriter, needs_partial: bool) -> list[str]:
    """Return the lines that import what the function's body uses."""
    lines = ["from functools import partial", ""] if needs_partial else []
    names = set(writer.imports)
    if "HandBack(" in "".join(body):
        names.add("HandBack")
    if any("ToolError" in line for line in body):
        names.add("ToolError")
    if not names:
        return lines
    line = f"from {MODULE} import {', '.join(sorted(names))}"
    if len(line) <= WIDTH:
        return [*lines, line, ""]
    return [*lines, *fitted(line.replace("import ", "import (") + ")"), ""]


def _surest_first(term: Expr) -> Expr:
    """Return an `and` or an `or` with the parts that are least likely to doubt first.

    In a pipeline, any part of an `and` may settle it. Python stops at the first that doubts.
    """

    def doubt(part: Term) -> tuple[bool, bool]:
        """Rank a test of presence first, as it never doubts, and a threshold last."""
        ops = [inner.op for inner in walk(part) if inner.op != "not"]
        may_doubt = ops[:1] != ["present"]
        return may_doubt, may_doubt and "above" in ops

    return Expr(term.op, tuple(sorted(term.args, key=doubt))) if term.op in ("and", "or") else term


def _summary(skill: Skill, pipeline: Pipeline) -> str:
    """Return the docstring's summary.

    A learned description is written for recall. A request says better what is done.
    """
    text = skill.description
    if pipeline.request and skill.author != PERSON:
        pieces = pieces_of(min(pipeline.request.wordings[:COMMONEST_WORDINGS], key=len))
        text = "".join(f"{words}`{slot}`" if slot else words for words, slot in pieces)
        if not text.endswith(tuple(".?!。？！")):
            text += "。" if has_han(text) else "."
    return textwrap.fill(" ".join(text.split()), WIDTH - 10)


def _parameters(pipeline: Pipeline, writer: TermWriter) -> tuple[list[str], str]:
    """Return the function's parameters, and the docstring's notes on those that are not slots."""
    slots = pipeline.request.slots if pipeline.request else {}
    parameters, notes = [], []
    for key, slot in sorted(slots.items(), key=lambda pair: not pair[1].required):
        name = f"{function_name(key)}_" if key in _NEEDED else function_name(key)
        writer.names[expr("slot", key)] = name
        kind = "list[str]" if slot.many else "str"
        parameters.append(f"{name}: {kind}{'' if slot.required else ' | None = None'}")
        if slot.required:
            writer.sure.add(expr("slot", key))
    given_by = {"called": "earlier", "shows": "shown"}
    used = {given_by.get(part.op, part.op) for part in exprs_in(pipeline.steps)}
    for op, (wanted, kind, meaning) in _CONTEXT.items():
        if op in used:
            name = writer.names[expr(op)] = writer.fresh(wanted)
            if op == "said" and not pipeline.request:
                kind = "list[str] = []"
                writer.sure.add(expr(op))
            parameters.append(f"{name}: {kind}")
            notes.append(f"    {name}: {meaning}")
    if any(step.odds for step in steps_in(pipeline.steps)):
        for wanted, kind, meaning in _FOR_ODDS:
            name = writer.names[expr(wanted)] = writer.fresh(wanted)
            parameters.append(f"{name}: {kind}")
            notes.append(f"    {name}: {meaning}")
    return parameters, "\n".join(["Args:", *notes]) if notes else ""


def _statements(
    pipeline: Pipeline, is_write: Callable[[str], bool], plain: frozenset[str], writer: TermWriter
) -> list[str]:
    """Return the lines of the function's body."""
    unsure = frozenset(writer.unsure)
    if pipeline.request is None:
        reads = writer.names[expr("reads")] = writer.fresh("reads")
        body = Body(pipeline, lambda tool: False, plain, unsure, None, {})
        return [f"{reads} = []", *_ahead(pipeline.steps, body, writer), f"return {reads}"]
    lines = []
    for key, slot in pipeline.request.slots.items():
        if slot.choices and slot.required and not slot.many:
            seen = expr("one_of", expr("slot", key), constant(list(slot.choices)), expr("list"))
            lines += expecting(seen, writer)
    plan = None
    if _defers(pipeline, is_write):
        plan = writer.names[expr("plan")] = writer.fresh("writes")
        lines.append(f"{plan} = []  # made at the end, when nothing is left to doubt")
    writes = [step for step in steps_in(pipeline.steps) if is_write(step.tool)]
    counters = {}
    is_counted_by_plan = plan and len(writes) == 1
    for step in writes:
        if not is_counted_by_plan and step not in pipeline.steps:
            counter = writer.fresh(f"{step.name}_calls")
            counters[step.name] = writer.names[expr("calls", step.name)] = counter
    if counters:
        lines.append(f"{' = '.join(counters.values())} = 0")
    body = Body(pipeline, is_write, plain, unsure, plan, counters)
    lines += body.scope(pipeline.steps, writer, None if plan else "return {}".format)
    if is_counted_by_plan:
        lines += too_often(f"len({plan}) > {HEADROOM * writes[0].most_seen}", writes[0].tool)
    if plan:
        return [*lines, f"return [write() for write in {plan}]"]
    results = [expr("result", node.name) for node in pipeline.steps if isinstance(node, Step)]
    kept = [writer.names[ref] for ref in results if ref in writer.sure and ref in writer.names]
    if kept and not _returns(outline(pipeline.steps)):
        lines.append(f"return {kept[-1]}")
    return lines


def _returns(entries: Sequence[OutlineEntry]) -> bool:
    """Return whether every path through these entries ends in a `return`."""
    if entries and isinstance(last := entries[-1], Branch):
        return _returns(last.then) and _returns(last.otherwise)
    return bool(entries)


def _defers(pipeline: Pipeline, is_write: Callable[[str], bool]) -> bool:
    """Return whether a doubt can come after a write, and no step has to wait for that write."""
    writes = [step for step in steps_in(pipeline.steps) if is_write(step.tool)]
    needed = {p.name for p in exprs_in(pipeline.steps) if p.op in ("result", "error", "rounds")}
    loops = (node for node in nodes_in(pipeline.steps) if isinstance(node, Loop))
    kept = {s.name for loop in loops if loop.each in needed for s in steps_in(loop.steps)}
    order = [is_write(step.tool) for step in steps_in(pipeline.steps)]
    if not pipeline.request or order != sorted(order):
        return False
    if any(step.errors or step.name in needed | kept for step in writes):
        return False
    return any(step not in pipeline.steps for step in writes)


def _by_odds(step: Step, body: Body, writer: TermWriter) -> list[str]:
    """Return the lines that make each call that a read's odds make likely."""
    assert step.odds
    odds, given = writer.fresh("odds"), writer.fresh("arguments")
    data = literal(step.odds.model_dump_json(exclude_defaults=True))
    conversation = (writer.names[expr(name)] for name, *_ in _FOR_ODDS)
    likely = writer.helper("likely_arguments", literal(step.tool), odds, *conversation)
    read = body.call(step, {}, writer)[:-1]
    read += f"{'' if read.endswith('(') else ', '}**{given})"
    loop = [f"for {given} in {likely}:", f"    {writer.names[expr('reads')]}.append({read})"]
    return [f"{odds} = {data}", *loop]


def _ahead(nodes: Sequence[Step | Loop], body: Body, writer: TermWriter) -> list[str]:
    """Return the lines of a pipeline that reads ahead, which skips whatever it doubts."""
    lines: list[str] = []
    for node in nodes:
        inner = writer.inside(node.when)
        if isinstance(node, Step) and node.odds:
            block = _by_odds(node, body, inner)
        elif isinstance(node, Step):
            checks = [line for expected in node.expects for line in expecting(expected, inner)]
            read = body.call(node, node.arguments, inner)
            block = [*checks, f"{writer.names[expr('reads')]}.append({read})"]
        else:
            item = expr("item", node.each)
            terms = [term for child in nodes_in(node.steps) for term in child.terms]
            items = inner.items(node.of, item, terms)
            inner = inner.item(node.each)
            block = [f"for {inner.names[item]} in {items}:"]
            block += indented(_ahead(node.steps, body, inner) or ["pass"])
        if node.when is not True:
            block = [f"if {writer.write(node.when)}:", *indented(block)]
        parts = {part.op for term in node.terms for part in walk(term)}
        if isinstance(node, Step) or not parts <= {"said", "find", "mentioned", "not", "called"}:
            skip = ["except (LookupError, TypeError, ValueError, ToolError):", "    pass"]
            block = ["try:", *indented(block), *skip]
        lines += block
    return lines
