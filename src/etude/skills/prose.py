"""A pipeline in plain words, as Markdown."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from etude.dsl.phrases import condition, listed, phrase, spoken
from etude.dsl.terms import (
    PICKS,
    Expr,
    Term,
    conjuncts,
    expr,
    is_op,
    joined,
    negation,
    walk,
)
from etude.skills.odds_prose import lines_of_odds, summary_of_odds
from etude.skills.outline import Branch, OutlineEntry, outline
from etude.skills.pipeline import Loop, Pipeline, Step, steps_in, with_templates
from etude.skills.preconditions_prose import lines_of_preconditions, lines_of_records
from etude.skills.request import Request
from etude.skills.statement import doubts_about

WORDINGS_SHOWN = 5


def explain(pipeline: Pipeline, is_write: Callable[[str], bool]) -> str:
    """Return a pipeline's requests, steps, reasons to stop and preconditions, as Markdown."""
    writer = _Writer(is_write)
    names: dict[Expr, str] = {}
    lines = [*writer.entries(outline(pipeline.steps), names), *writer.reply(pipeline.answer, names)]
    if pipeline.statement:
        opening = ["At any point in a conversation, once the agent has stated what it will do:"]
    elif pipeline.setting is not None:
        opening = ["In the middle of a task that began with one request:"]
    elif pipeline.request is None:
        opening = [
            "At any point in a conversation, make these reads, unless they were made already."
        ]
    else:
        wordings = pipeline.request.wordings
        opening = [
            "## Requests",
            "",
            *(f"- {' '.join(w.split())}" for w in wordings[:WORDINGS_SHOWN]),
        ]
        if len(wordings) > WORDINGS_SHOWN:
            opening.append(f"- and {len(wordings) - WORDINGS_SHOWN} more wordings")
        opening += ["", "## Steps"]
    closing = []
    if pipeline.setting is not None:
        doubts = [*writer.doubts("the request has a clause that the examples' requests did not")]
        doubts[-1] = "the same call was made earlier in the conversation"
        closing = ["", "## Leave it to the model if", "", *(f"- {doubt}" for doubt in doubts)]
    if pipeline.statement:
        doubts = [*doubts_about(pipeline.statement), *writer.doubts("")[1:-1]]
        closing = ["", "## Leave it to the model if", "", *(f"- {doubt}" for doubt in doubts)]
    if pipeline.request is not None:
        doubts = writer.doubts(_unfamiliar_request(pipeline.request))
        closing = ["", "## Stop and hand back if", "", *(f"- {doubt}" for doubt in doubts)]
    if held := list(lines_of_preconditions(pipeline.preconditions, pipeline.tools)):
        closing += ["", "## Preconditions", "", *held, *lines_of_records(steps_in(pipeline.steps))]
    return "\n".join([*opening, "", *lines, *closing])


def _unfamiliar_request(request: Request) -> str:
    if request.is_json:
        return "the request has a field, or a fixed field has a value, that the examples did not"
    reserved = listed([f'"{word}"' for word in request.reserved], "or")
    unexplained = "the request has words that the wordings do not explain"
    return f"{unexplained}, or a value in it says {reserved}" if reserved else unexplained


def summary_of_fragment(pipeline: Pipeline) -> str:
    """Return the description of a learned read ahead, or of a learned step."""
    step = next(steps_in(pipeline.steps))
    if step.odds:
        return summary_of_odds(step.tool, step.odds)
    if pipeline.statement:
        return f"Calls {step.tool} when the agent has proposed it and the user just says yes."
    return f"Calls {step.tool} when {condition(conjuncts(step.when)[0])}."


class _Writer:
    """Writes steps as lines, and collects on the way the cases in which the pipeline stops."""

    def __init__(self, is_write: Callable[[str], bool]) -> None:
        self.is_write = is_write
        self.limits: list[str] = []
        self.surprises: defaultdict[str, list[str]] = defaultdict(list)
        """What must not hold when a write is due, and the writes."""

    def block(self, nodes: Sequence[Step | Loop], names: dict[Expr, str]) -> Iterator[str]:
        return self.entries(outline(nodes), dict(names))

    def doubts(self, about_the_request: str) -> list[str]:
        """Return the cases in which the pipeline stops, among the steps written so far."""
        return [
            about_the_request,
            *dict.fromkeys(self.limits),
            *(
                f"{listed(list(dict.fromkeys(tools)), 'or')} is due, and {surprise}"
                for surprise, tools in self.surprises.items()
            ),
            "a call fails in a way that the steps do not cover",
        ]

    def reply(self, answer: Term, names: dict[Expr, str]) -> Iterator[str]:
        if isinstance(answer, Expr) and answer.op == "if":
            test, text, otherwise = answer.args
            yield from self.reply(otherwise, names)
            yield f"- If {condition(test, names)}, reply {phrase(text, names)}"
        elif answer is not None:
            yield from self._choices([answer], names)
            verb = "Reply with" if is_op(answer, *PICKS) else "Reply"
            yield f"- {verb} {phrase(answer, names)}"

    def entries(self, entries: Sequence[OutlineEntry], names: dict[Expr, str]) -> Iterator[str]:
        for entry in entries:
            if isinstance(entry, Branch):
                yield from self._branch(entry, names, "If")
            else:
                yield from self._node(entry, names)

    def _branch(self, branch: Branch, names: dict[Expr, str], opening: str) -> Iterator[str]:
        yield from self._choices([branch.test], names)
        yield f"- {opening} {condition(branch.test, names)}:"
        yield from _indented(self.entries(branch.then, dict(names)))
        match branch.otherwise:
            case [Branch() as other]:
                yield from self._branch(other, names, "Otherwise, if")
            case [_, *_]:
                yield "- Otherwise:"
                yield from _indented(self.entries(branch.otherwise, dict(names)))

    def _node(self, node: Step | Loop, names: dict[Expr, str]) -> Iterator[str]:
        if isinstance(node, Step) and node.odds:
            yield from lines_of_odds(node.tool, node.odds)
        elif isinstance(node, Step):
            node = with_templates(node)
            named = (part for term in node.expects for part in walk(term) if _is_named(part))
            yield from self._choices([*node.arguments.values(), *named], names)
            yield from self._step(node, names)
        elif isinstance(node.of, Expr) and node.of.op == "earlier":
            yield f"- Once {node.of.name} has answered:"
            yield from _indented(
                self.block(node.steps, names | {expr("item", node.each): "its result"})
            )
        else:
            yield from self._choices([node.of], names)
            items = phrase(node.of, names)
            if is_op(node.of, "find"):
                yield f"- For each {items.removeprefix('the ')}:"
            elif is_op(node.of, "rounds"):
                yield f"- Again for each {spoken(node.each).removesuffix(' 2')}:"
            else:
                yield f"- For each {spoken(node.each)} in {items}:"
            yield from _indented(self.block(node.steps, names))
            if node.until is not None:
                tried = conjuncts(node.steps[0].when) if node.steps else ()
                found = [test for test in conjuncts(node.until) if test not in tried] or tried
                test = condition(joined("and", found), names)
                indent = "    " if tried else "  "
                yield f"{indent}- If {test}, try no more."
                self.limits.append(f"every {spoken(node.each)} has been tried in vain")

    def _choices(self, terms: list[Term], names: dict[Expr, str]) -> Iterator[str]:
        """Yield a line for each item that is picked from a list, and name it for later lines."""
        for term in terms:
            for pick in reversed(list(_described_parts(term))):
                plain = pick.op == "only" and pick.args[2] is True
                if _is_named(pick):
                    yield from self._named(pick, names)
                elif (
                    pick.op in PICKS
                    and pick not in names
                    and not plain
                    and not is_op(pick.args[0], "find")
                ):
                    yield f"- Choose {phrase(pick, names)}."
                    name = f"the chosen {spoken(str(pick.args[1]))}"
                    count = sum(other.startswith(name) for other in names.values())
                    names[pick] = f"{name} (choice {count + 1})" if count else name
                    noun = spoken(str(pick.args[1]))
                    self.limits.append(f"no {noun} fits")
                    if pick.op not in ("first", "last"):
                        self.limits.append(f"there is a tie for the {noun} to choose")
                elif plain and not is_op(pick.args[0], "find"):
                    self.limits.append(f"{phrase(pick.args[0], names)} is not exactly one item")

    def _named(self, pick: Expr, names: dict[Expr, str]) -> Iterator[str]:
        """Yield a line for the record or item that a statement names, and name it too."""
        if pick in names:
            return
        yield f"- Take {phrase(pick, names)}."
        calls = [part.name for part in walk(pick) if part.op == "calls"]
        noun = f"{calls[0]} call" if pick.args[1] == "call" and calls else spoken(str(pick.args[1]))
        names[pick] = f"that {noun}"
        self.limits.append(f"the statement does not single out one {noun}")

    def _step(self, step: Step, names: dict[Expr, str]) -> Iterator[str]:
        verb = "**Write:** call" if self.is_write(step.tool) else "Call"
        is_numbered = any(step.name == f"{step.tool}_{n}" for n in range(99))
        alias = f" (as {step.name})" if is_numbered else ""
        given = [f"`{name}` = {phrase(term, names)}" for name, term in step.arguments.items()]
        if len(given) > 1:
            yield f"- {verb} `{step.tool}`{alias} with:"
            yield from _indented(f"- {argument}" for argument in given)
        elif given:
            yield f"- {verb} `{step.tool}`{alias} with {given[0]}."
        else:
            yield f"- {verb} `{step.tool}`{alias}."
        if step.retries:
            errors = listed([f'"{error}"' for error in step.retry_on], "or")
            yield f"  - If it fails with {errors}, try up to {step.retries + 1} times in all."
        if step.errors:
            errors = listed([f'"{error}"' for error in step.errors], "or")
            yield f"  - If it fails with {errors}, go on."
        if step.again:
            changed = listed(
                [f"`{n}` = {phrase(t, names)}" for n, t in step.again.arguments.items()]
            )
            test = condition(step.again.when, names)
            with_changes = f" with {changed}" if changed else ""
            yield f"  - While {test}, call it again{with_changes}."
        self._note_limits(step, names)
        self._note_ambiguities(step, names)
        self._note_expectations(step, names)

    def _note_limits(self, step: Step, names: dict[Expr, str]) -> None:
        for part in (part for term in step.terms for part in _described_parts(term)):
            if part.op == "above" and not is_op(part.args[0], "count"):
                low, high = part.args[1:]
                if not (isinstance(low, int) and high == low + 1):
                    self.limits.append(f"{phrase(part.args[0], names)} is between {low} and {high}")
            elif part.op == "one_of" and part not in step.expects:
                both = [m for side in part.args[1:] if isinstance(side, Expr) for m in side.args]
                known = listed(sorted(map(phrase, both)), "or")
                self.limits.append(f"{phrase(part.args[0], names)} is not {known}")
            elif part.op == "composed":
                self.limits.append(f"{step.tool} needs a text, and there is no model or template")
            elif part.op == "date_from":
                self.limits.append(f"{phrase(part.args[0], names)} could mean more than one day")
            elif part.op == "lookup":
                self.limits.append(f"{phrase(part.args[0], names)} is not a value named above")

    def _note_ambiguities(self, step: Step, names: dict[Expr, str]) -> None:
        for part in _described_parts(step.when):
            if part.op != "agree":
                continue
            first, second = (condition(test, names) for test in part.args[:2])
            self.limits.append(f"only one of these holds, which went together: {first}; {second}")
        for name, term in step.arguments.items():
            if _has_rival_origins(term):
                self.limits.append(f"the examples fit several origins of `{name}`, and they differ")

    def _note_expectations(self, step: Step, names: dict[Expr, str]) -> None:
        for expected in step.expects:
            if isinstance(expected, Expr) and expected.op == "open":
                self.limits.append(f"{step.tool} is due ({expected.name})")
            else:
                self.surprises[condition(negation(expected), names)].append(step.tool)
        for path, seen in step.amounts.items():
            if isinstance(step.arguments.get(path.partition(".")[0]), Expr):
                self.limits.append(
                    f"the `{path}` for {step.tool} is over {10 * seen.largest:,.10g}, "
                    "or has a sign that no example had"
                )


def _is_named(term: Expr) -> bool:
    return term.op == "only" and is_op(term.args[0], "named")


def _has_rival_origins(term: Term) -> bool:
    """Return whether a value has several explanations, which must agree.

    Readings of a date, and ways to round, are spoken of by themselves.
    """
    return is_op(term, "agree") and not any(
        part.op in ("date_from", "round", "round_half_up") for part in walk(term)
    )


def _described_parts(term: Term) -> Iterator[Expr]:
    """Yield parts as `walk` does, but only of the first explanation, and not of a list's items."""
    if isinstance(term, Expr):
        yield term
        first_only = term.op in ("agree", "each", "sorted", *PICKS)
        for argument in term.args[:1] if first_only else term.args:
            yield from _described_parts(argument)


def _indented(lines: Iterator[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)
