"""A pipeline as an automaton, drawn in Mermaid."""

import textwrap
from collections.abc import Callable, Sequence

from etude.dsl.phrases import condition, phrase, spoken
from etude.skills.outline import Branch, OutlineEntry, outline
from etude.skills.pipeline import Loop, Pipeline, Step

Exit = tuple[str, str]
"""A state that leads on to whatever comes next, and the label of that edge."""


def mermaid(pipeline: Pipeline, is_write: Callable[[str], bool]) -> str:
    """Return the pipeline as a Mermaid flowchart."""
    drawing = _Drawing(is_write)
    opening = pipeline.request.wordings[0] if pipeline.request else "any point in a conversation"
    start = drawing.state("([{}])", opening, [])
    drawing.state("([{}])", "done", drawing.block(outline(pipeline.steps), [(start, "")]))
    return "\n".join(["flowchart TD", *(f"  {line}" for line in drawing.lines)])


class _Drawing:
    def __init__(self, is_write: Callable[[str], bool]) -> None:
        self.is_write = is_write
        self.lines: list[str] = []
        self.states = 0

    def state(self, shape: str, text: str, entered_from: list[Exit]) -> str:
        """Add a state with edges into it, and return its name."""
        self.states += 1
        name = f"s{self.states}"
        self.lines.append(name + shape.replace("{}", _label(text), 1))
        self.join(entered_from, name)
        return name

    def join(self, exits: list[Exit], target: str) -> None:
        for source, label in exits:
            arrow = f"-->|{_label(label)}|" if label else "-->"
            self.lines.append(f"{source} {arrow} {target}")

    def block(self, entries: Sequence[OutlineEntry], exits: list[Exit]) -> list[Exit]:
        """Draw the entries after `exits`, and return the exits that lead on from them."""
        for entry in entries:
            if isinstance(entry, Branch):
                test = self.state("{{{}}}", f"{condition(entry.test)}?", exits)
                exits = self.block(entry.then, [(test, "yes")])
                exits += self.block(entry.otherwise, [(test, "no")])
            elif isinstance(entry, Loop):
                exits = [self._loop(entry, exits)]
            else:
                exits = [self._step(entry, exits)]
        return exits

    def _loop(self, loop: Loop, exits: list[Exit]) -> Exit:
        head = self.state("[/{}/]", f"for each {spoken(loop.each)} in {phrase(loop.of)}", exits)
        exits = self.block(outline(loop.steps), [(head, "next")])
        if loop.until is None:
            self.join(exits, head)
            return head, "no more"
        test = self.state("{{{}}}", f"{condition(loop.until)}?", exits)
        self.join([(test, "no")], head)
        return test, "yes"

    def _step(self, step: Step, exits: list[Exit]) -> Exit:
        if self.is_write(step.tool):
            state = self.state("[[{}]]", f"{step.tool} (write)", exits)
        else:
            state = self.state("[{}]", step.tool, exits)
        if step.retries:
            self.join([(state, f"failed: up to {step.retries} more tries")], state)
        if step.again:
            self.join([(state, f"while {condition(step.again.when)}")], state)
        return state, ""


def _label(text: str) -> str:
    """Return text as a quoted label, wrapped to several lines.

    Everything but letters and harmless marks becomes an entity, so a label stays a label.
    """
    lines = [
        "".join(c if c.isalnum() or c in " _-.,:?'()" else f"#{ord(c)};" for c in line)
        for line in textwrap.wrap(text, 44)
    ]
    return f'"{"<br>".join(lines)}"'
