"""The brief as a marked section of `AGENTS.md` or `CLAUDE.md`, for an agent that has no hooks."""

import codecs
from dataclasses import dataclass
from pathlib import Path

from etude.episodes.episode import applies
from etude.errors import EtudeError
from etude.library.coding.brief import brief_of, cued_lessons
from etude.library.opened import OpenLibrary
from etude.location import project_among
from etude.workdir.clearance import check_skills

START, END = "<!-- etude:start -->", "<!-- etude:end -->"
HEADING = "## Lessons from earlier work"
NOTE = "<!-- `etude export --brief` writes this section again, so edit the lessons instead. -->"


@dataclass(frozen=True)
class SectionReport:
    file: Path
    lessons: list[str]
    changed: bool


def export_brief(opened: OpenLibrary, file: Path, is_dry: bool = False) -> SectionReport:
    """Put the brief of the file's project between its marks, and leave all else as it is."""
    path, cued = file.expanduser(), cued_lessons(opened.store)
    scope = project_among({c.skill.scope.get("project") for c in cued}, path.absolute().parent)
    check_skills(opened.store)
    private = opened.store.clearances.private()  # The file is committed, as skills/ is
    own = (lesson for lesson in cued if applies(lesson.skill.scope, scope))
    brief = brief_of(lesson for lesson in own if lesson.skill.name not in private)
    lines = [f"- {lesson.line.replace('<!--', '&lt;!--')}" for lesson in brief]
    try:
        old = path.read_bytes() if path.exists() else b""
        new = _with_section(old, lines, file)
        if new != old and not is_dry:
            path.write_bytes(new)  # In place, since one of the two files is often a link
    except OSError as error:
        raise EtudeError(f"{file}: {error.strerror}. Name a file that may be written.") from None
    return SectionReport(file, [lesson.skill.name for lesson in brief], new != old)


def _with_section(content: bytes, lines: list[str], file: Path) -> bytes:
    encoding = _encoding_of(content)
    text = content.decode(encoding, "surrogateescape")
    newline = "\r\n" if "\r\n" in text else "\n"
    body = ["", HEADING, "", *lines, ""] if lines else []
    section = newline.join([START, NOTE, *body, END])
    before, start, rest = text.partition(START)
    _, end, after = rest.partition(END)
    if (text.count(START), text.count(END), bool(end)) == (1, 1, True):
        text = f"{before}{section}{after}"
    elif start or END in text:
        raise EtudeError(f"{file} must have {START} once, and then {END} once. Correct its marks.")
    elif lines:
        gap = "" if not text else newline if text.endswith("\n") else 2 * newline
        text = f"{text}{gap}{section}{newline}"
    return text.encode(encoding, "surrogateescape")


def _encoding_of(content: bytes) -> str:
    """Return an encoding in which the file's own bytes come back unchanged."""
    marks = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
    return marks.get(content[:2], "utf-8")
