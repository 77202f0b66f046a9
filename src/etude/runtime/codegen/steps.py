"""A pipeline's steps as statements."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from etude.dsl.phrases import condition, phrase, spoken
from etude.dsl.terms import (
    PICKS,
    Expr,
    Term,
    expr,
    free_items,
    is_op,
    negation,
    substitute,
    walk,
)
from etude.runtime.checks import HEADROOM
from etude.runtime.codegen.layout import indented, literal
from etude.runtime.codegen.naming import OUTCOMES, name_for
from etude.runtime.codegen.terms import REFERENCES, Precedence, TermWriter
from etude.skills.outline import Branch, OutlineEntry, outline
from etude.skills.pipeline import Loop, Pipeline, Step, exprs_in, nodes_in
from etude.skills.program import CALL_TOOL

_WORTH_A_NAME = (*PICKS, "each", "sorted", "flat", "tree", "if", "round", "lookup")

REASON_WIDTH = 80

Keep = Callable[[str], str]
"""Makes the statement that keeps a block's last result."""


@dataclass
class Body:
    """Writes the statements of one pipeline."""

    pipeline: Pipeline
    is_write: Callable[[str], bool]
    plain_tools: frozenset[str]
    """Those that are called by their own name."""
    unsure: frozenset[Expr]
    """The references that need None until their step has run."""
    plan: str | None
    """The list in which writes wait until nothing is left to doubt, if they can wait."""
    counters: dict[str, str]
    """By step, the variable that counts its writes."""
    uses: Counter[Expr] = field(init=False)

    def __post_init__(self) -> None:
        self.uses = Counter(exprs_in(self.pipeline.steps))

    def scope(
        self, nodes: Sequence[Step | Loop], writer: TermWriter, keep: Keep | None
    ) -> list[str]:
        """Return the lines of the function's body, or of one round of a loop."""
        own = [expr("rounds", n.each) for n in nodes if isinstance(n, Loop)]
        own += [expr(op, n.name) for n in nodes if isinstance(n, Step) for op in OUTCOMES]
        unset = [writer.names[ref] for ref in own if ref in self.unsure and ref in writer.names]
        writer.sure.difference_update(own)
        lines = [f"{' = '.join(unset)} = None"] if unset else []
        return lines + self._block(outline(nodes), writer, keep, set())

    def _block(
        self,
        entries: Sequence[OutlineEntry],
        writer: TermWriter,
        keep: Keep | None,
        checked: set[Term],
    ) -> list[str]:
        lines: list[str] = []
        for at, entry in enumerate(entries):
            last = keep if entry is entries[-1] else None
            if isinstance(entry, Branch):
                lines += self._branch(entry, writer, last, checked)
            elif isinstance(entry, Loop):
                lines += self._loop(entry, writer, last)
            else:
                if self.is_write(entry.tool):
                    lines += self._checks(entry, entries[at:], writer, checked)
                lines += self._step(entry, writer, last)
        return lines

    def _branch(
        self, branch: Branch, writer: TermWriter, keep: Keep | None, checked: set[Term]
    ) -> list[str]:
        test, then, otherwise = branch.test, branch.then, branch.otherwise
        if otherwise and is_op(test, "not"):
            test, then, otherwise = negation(test), otherwise, then
        lines = list(self._expects(_expected_first([branch]), writer, checked))
        lines += [*self._named([test], writer), f"if {writer.write(test)}:"]
        lines += indented(self._block(then, writer.inside(test), keep, set(checked)))
        rest = self._block(otherwise, writer.inside(negation(test)), keep, set(checked))
        heads = [line for line in rest[1:] if not line.startswith((" ", "elif ", "else:"))]
        if rest and rest[0].startswith("if ") and not heads:
            return [*lines, f"el{rest[0]}", *rest[1:]]
        return [*lines, "else:", *indented(rest)] if rest else lines

    def _loop(self, loop: Loop, writer: TermWriter, keep: Keep | None) -> list[str]:
        item, rounds = expr("item", loop.each), expr("rounds", loop.each)
        lines = self._named([loop.of], writer)
        inner = writer.item(loop.each)
        results = inner.names[expr("results", loop.each)] = inner.fresh("results")
        body = self.scope(loop.steps, inner, keep and f"{results}.append({{}})".format)
        if self.uses[rounds]:
            lines.append(f"{writer.names[rounds]} = []")
            body.append(f"{writer.names[rounds]}.append({_round(loop, inner)})")
            writer.sure.add(rounds)
        terms = [term for node in nodes_in(loop.steps) for term in node.terms]
        header = f"for {inner.names[item]} in {writer.items(loop.of, item, terms)}"
        never = []
        if loop.until is not None:
            body += [
                *self._named([loop.until], inner),
                f"if {inner.write(loop.until)}:",
                "    break",
            ]
            reason = f"no {spoken(loop.each)} was the one to stop at"
            never = ["else:", f"    raise HandBack({literal(reason)})"]
        if not keep:
            return [*lines, f"{header}:", *indented(body or ["pass"]), *never]
        if len(body) == 1 and body[0].startswith(start := f"{results}.append("):
            return [*lines, keep(f"[{body[0].removeprefix(start)[:-1]} {header}]")]
        return [*lines, f"{results} = []", f"{header}:", *indented(body), *never, keep(results)]

    def _checks(
        self, first: Step, coming: Sequence[OutlineEntry], writer: TermWriter, checked: set[Term]
    ) -> Iterator[str]:
        """Yield the checks of this write, and those of later ones that can be made before it."""
        for step in coming:
            if not isinstance(step, Step) or not self.is_write(step.tool):
                continue
            due = [term for term in step.expects if step is first or _is_known(term, writer)]
            yield from self._expects(due, writer, checked)
            for path, seen in step.amounts.items():
                name, _, rest = (path, "", "") if path in step.arguments else path.partition(".")
                value, mark = step.arguments.get(name), expr("amount", step.name, path)
                if mark in checked or not value or not (step is first or _is_known(value, writer)):
                    continue
                checked.add(mark)
                yield from self._named([value], writer, name)
                if any(part.op == "omit" for part in walk(value)):
                    given = [writer.entry(name, value), f"at={literal(path)}"]
                else:
                    given = [writer.write(value), *([f"at={literal(rest)}"] if rest else [])]
                usual = f"largest={literal(seen.largest)}", f"signs={literal(seen.signs)}"
                yield writer.helper("check_amount", *given, *usual)
        if counter := self.counters.get(first.name):
            yield f"{counter} += 1"
            yield from too_often(f"{counter} > {HEADROOM * first.most_seen}", first.tool)

    def _expects(
        self, terms: Sequence[Term], writer: TermWriter, checked: set[Term]
    ) -> Iterator[str]:
        """Yield a check for each expectation not yet checked. Two bounds on a value become one."""
        for expected, following in pairwise([*terms, True]):
            if expected in checked:
                continue
            checked.add(expected)
            yield from self._named([expected], writer)
            match expected, following:
                case (
                    Expr("not", (Expr("less", (int() | float() as most, value)),)),
                    Expr("less", (int() | float() as least, other)),
                ) if value == other:
                    checked.add(following)
                    number = writer.write(expr("convert", value, "number"), Precedence.SUM)
                    reason = f"{phrase(value, _spoken(writer))} is far from those in the examples"
                    yield f"if not {literal(least)} < {number} <= {literal(most)}:"
                    yield _handing_back(reason)
                case _:
                    yield from expecting(expected, writer)

    def _step(self, step: Step, writer: TermWriter, keep: Keep | None) -> list[str]:
        """Return the lines that make a step's call, and keep what later steps need of it."""
        result, error, pages = (expr(op, step.name) for op in OUTCOMES)
        lines = self._named(list(step.arguments.values()), writer)
        if self.plan and self.is_write(step.tool):
            given = ", ".join([*self._callee(step), *writer.arguments(step.arguments)])
            return [*lines, f"{self.plan}.append(partial({given}))"]
        call, name = self.call(step, step.arguments, writer), writer.names.get(result)
        if name is None:
            return [*lines, keep(call) if keep else call]
        is_paged = pages in writer.names
        made = [f"{name} = {call}", *([f"{writer.names[pages]} = [{name}]"] if is_paged else [])]
        inner = writer.inside()
        inner.sure.update((result, pages))
        made += self._again(step, inner)
        if step.errors:
            kind = writer.helper("expected", "error", literal(step.errors))
            unset = [name, *([writer.names[pages]] if is_paged else [])]
            failed = [f"{' = '.join(unset)} = None", f"{writer.names[error]} = {kind}"]
            made = [*made, f"{writer.names[error]} = None"]
            made = ["try:", *indented(made), "except ToolError as error:", *indented(failed)]
        writer.sure.update([error] if step.errors else [result, error, pages])
        kept = writer.names[pages] if step.again and step.again.arguments else name
        return [*lines, *made, *([keep(kept)] if keep else [])]

    def _again(self, step: Step, writer: TermWriter) -> list[str]:
        """Return the `while` loop that pages or polls, if the step has one."""
        if not (again := step.again) or self.is_write(step.tool):
            return []
        name, pages = (writer.names[expr(op, step.name)] for op in ("result", "pages"))
        changed = {
            key: substitute(term, expr("omit"), step.arguments.get(key, expr("omit")))
            for key, term in again.arguments.items()
        }
        body = [
            *too_often(f"len({pages}) >= {HEADROOM * again.most_seen}", step.tool),
            f"{name} = {self.call(step, step.arguments | changed, writer)}",
            f"{pages}.append({name})",
        ]
        return [f"while {writer.write(again.when)}:", *indented(body)]

    def _callee(self, step: Step) -> list[str]:
        return [step.tool] if step.tool in self.plain_tools else [CALL_TOOL, literal(step.tool)]

    def call(self, step: Step, arguments: dict[str, Term], writer: TermWriter) -> str:
        function, *first = self._callee(step)
        call = f"{function}({', '.join([*first, *writer.arguments(arguments)])})"
        if not step.retries or self.is_write(step.tool):
            return call
        how = f"times={step.retries}", f"on={literal(step.retry_on)}"
        return writer.helper("retrying", f"lambda: {call}", *how)

    def _named(
        self, terms: Sequence[Term], writer: TermWriter, hint: str = "", uses: int = 1
    ) -> list[str]:
        """Return statements that name what is chosen, or is used more than `uses` times."""
        lines = []
        for term in terms:
            if not isinstance(term, Expr) or term in writer.names:
                continue
            is_worthy = term.op in _WORTH_A_NAME or (hint and term.op == "agree")
            is_wanted = hint or term.op in PICKS or self.uses[term] > uses
            gets_one = is_worthy and is_wanted and all(part.op != "omit" for part in walk(term))
            inner_uses = max(uses, self.uses[term]) if gets_one else uses
            lines += self._named(_always_computed(term), writer, uses=inner_uses)
            if gets_one and not (code := writer.write(term)).isidentifier():
                writer.names[term] = writer.fresh(hint or name_for(term))
                lines.append(f"{writer.names[term]} = {code}")
        return lines


def _expected_first(entries: Sequence[OutlineEntry]) -> list[Term]:
    """Return what is checked before anything else, whichever way the branches go."""
    match entries:
        case [Step(expects=expects), *_]:
            return list(expects)
        case [Branch(_, then, otherwise), *_]:
            return [term for term in _expected_first(then) if term in _expected_first(otherwise)]
    return []


def _spoken(writer: TermWriter) -> dict[Expr, str]:
    """Return what a hand-back's reason calls each term that has a variable."""
    return {
        term: f"the given {spoken(name)}" if term.op == "slot" else f"the {spoken(name)}"
        for term, name in writer.names.items()
    }


def expecting(expected: Term, writer: TermWriter) -> list[str]:
    """Return the lines that hand back unless a condition holds."""
    if isinstance(expected, Expr) and expected.op == "one_of" and expected.args[2] == expr("list"):
        value, seen = map(writer.write, expected.args[:2])
        return [writer.helper("check_among", value, seen)]
    reason = f"{condition(negation(expected), _spoken(writer))}, unlike in any example"
    return [f"if {writer.write(negation(expected))}:", _handing_back(reason)]


def _handing_back(reason: str) -> str:
    """Return a `raise HandBack`.

    A long reason is written as several literals, so that its line can be broken.
    """
    pieces = textwrap.wrap(reason, REASON_WIDTH, drop_whitespace=False)
    return f"    raise HandBack({' + '.join(map(literal, pieces))})"


def too_often(test: str, tool: str) -> list[str]:
    """Return the lines that hand back if a test shows too many calls of a tool."""
    reason = f"{tool} would be called far more often than in any example"
    return [f"if {test}:", f"    raise HandBack({literal(reason)})"]


def _round(loop: Loop, writer: TermWriter) -> str:
    """Return the dict that keeps one round of a loop for the steps after it."""
    parts = loop.round_parts
    found = ", ".join(f"{literal(key)}: {writer.maybe(ref)}" for key, ref in parts.items())
    if writer.sure.issuperset(parts.values()):
        return f"{{{found}}}"
    return f"{{key: value for key, value in {{{found}}}.items() if value is not None}}"


def _always_computed(term: Expr) -> Sequence[Term]:
    """Return the arguments that are evaluated whatever the others give."""
    if term.op == "present":
        return ()
    is_lazy = term.op in ("if", "and", "or", "each", "sorted", *PICKS)
    return term.args[:1] if is_lazy else term.args


def _is_known(term: Term, writer: TermWriter) -> bool:
    """Return whether everything that a term refers to is sure to have a value here."""
    references = {part for part in walk(term) if part.op in REFERENCES and part.op != "item"}
    return references | free_items(term) <= writer.sure
