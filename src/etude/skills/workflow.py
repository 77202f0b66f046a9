"""The workflow form: a goal and its steps in order, with `{variables}` for what varies."""

from collections.abc import Mapping

from pydantic import Field

from etude.episodes.episode import Frozen
from etude.skills.body import Phrase, parse_body
from etude.skills.request import pieces_of
from etude.text.templates import match

FORMAT = 1
FILE_NAME = "workflow.json"


class Workflow(Frozen):
    """A literal brace in the goal or a step is doubled."""

    format: int = Field(default=FORMAT, strict=True)
    goal: Phrase
    steps: tuple[Phrase, ...] = Field(min_length=1)

    @property
    def given(self) -> list[str]:
        """The variables that the goal gives values to."""
        return variables_in(self.goal)

    @property
    def open(self) -> list[str]:
        """The variables that only steps have. Whoever follows it must find their values."""
        return [name for name in variables_in("\n".join(self.steps)) if name not in self.given]

    def instantiate(self, text: str) -> list[str] | None:
        """Return the steps for a text that is the goal with values in place of its variables.

        None if it is not, if it can be read in two ways, or if a step's variable is left open.
        """
        values = None if self.open else match(pieces_of(self.goal), text)
        return None if values is None else [fill_template(step, values) for step in self.steps]

    def explain(self) -> str:
        """Return the body of its `SKILL.md`."""
        goal, *steps = (" ".join(text.split()) for text in (self.goal, *self.steps))
        numbered = "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1))
        notes = []
        if self.given:
            notes.append(f"From the task at hand, take {_in_braces(self.given)}.")
        if self.open:
            notes.append(f"Along the way, find out {_in_braces(self.open)}.")
        return f"Goal: {goal}\n\nSteps, in order:\n\n{numbered}\n\n{' '.join(notes)}".strip()

    def to_bytes(self) -> bytes:
        return f"{self.model_dump_json(indent=2)}\n".encode()


def _in_braces(names: list[str]) -> str:
    return ", ".join(f"{{{name}}}" for name in names)


def variables_in(template: str) -> list[str]:
    return list(dict.fromkeys(name for _, name in pieces_of(template) if name))


def fill_template(template: str, values: Mapping[str, str]) -> str:
    """Return the template with its values, filled in one pass so that their braces stay text."""
    return "".join(text + (values[name] if name else "") for text, name in pieces_of(template))


def parse_workflow(content: bytes, place: str) -> Workflow:
    """Return the workflow in a `workflow.json`, which messages call `place`."""
    return parse_body(Workflow, content, place, FORMAT, '"goal" and "steps"')
