"""A lesson's `cue.json`: its line in the brief, and the tool call at which it is shown."""

from etude.episodes.episode import Frozen
from etude.skills.body import parse_body

FORMAT = 1
FILE_NAME = "cue.json"


class Cue(Frozen):
    """A call meets a cue if all that is set holds. Each is plain text, and never a pattern."""

    format: int = FORMAT
    brief: str = ""
    """The lesson in a line that quotes no tool's output. With none, it is not in the brief."""
    tool: str = ""
    command: tuple[str, ...] = ()
    """A program, and words that must come after it."""
    without: tuple[str, ...] = ()
    """Words that, taken together, show that the command follows the lesson already."""
    path: str = ""
    """A path that the call names, or a folder around it."""
    output: tuple[str, ...] = ()
    """Words that the result holds."""
    request: str = ""
    """A word of the prompts that call for the lesson."""
    advises: str = ""
    """The command that it recommends."""
    avoids: str = ""
    """The command or program that it warns against. No lesson that advises that is shown too."""

    def opposes(self, other: "Cue") -> bool:
        """Return whether this lesson warns against what the other advises."""
        agrees = self.advises and set(self.advises.split()) <= set(other.advises.split())
        return (
            bool(self.avoids) and f"{other.advises} ".startswith(f"{self.avoids} ") and not agrees
        )

    def to_bytes(self) -> bytes:
        fields = {"format", *self.model_dump(exclude_defaults=True)}
        return f"{self.model_dump_json(include=fields, indent=2)}\n".encode()


def parse_cue(content: bytes, place: str) -> Cue:
    return parse_body(Cue, content, place, FORMAT, '"brief", "command" or "output"')
