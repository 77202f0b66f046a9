"""`etude skills` and `etude show`."""

import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from etude.cli.options import (
    DEFAULT_LIBRARY,
    JsonOption,
    LibraryOption,
    ScopeOption,
    open_library,
    parse_scope,
)
from etude.cli.output import say, say_json, say_table, shortened
from etude.cli.savings import holdout_json
from etude.text.tokens import counted

if TYPE_CHECKING:
    from etude.library.skill_text import ShownText
    from etude.library.versions import SkillDetail
    from etude.skills.skill import Skill

commands = typer.Typer()


@commands.command()
def skills(
    everything: Annotated[bool, typer.Option("--all", help="Retired skills too.")] = False,
    scope: ScopeOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """List the skills, with the state and evidence of each.

    With --scope, it lists those that apply there. `project=.` is the current project.
    """
    from etude.library.skills import list_skills

    found = list_skills(open_library(library), parse_scope(scope))
    stored, suspended, proposed, unread = (
        found.skills,
        found.suspended,
        found.proposed,
        found.unread,
    )
    shown = [skill for skill in stored if everything or skill.state != "retired"]
    if as_json:
        listed = [
            _as_data(skill)
            | {"proposal": skill.name in proposed, "problem": unread.get(skill.name)}
            | {"suspended": suspended.get(skill.name), "origin": found.origins.get(skill.name)}
            for skill in shown
        ]
        others = sorted(unread.keys() - {skill.name for skill in shown})
        listed += [{"name": n, "state": "unreadable", "problem": unread[n]} for n in others]
        return say_json(listed)
    if shown:
        rows = (_row(skill, skill.name in suspended) for skill in shown)
        say_table(("Name", "State", "Form", "Support", "Precision", "Description"), rows)
    elif scope:
        say("No skill applies in that scope. `etude skills --json` gives the scope of each.")
    else:
        say("There are no skills. Learn some with `etude learn LOG`, or add some with `etude add`.")
    if len(shown) < len(stored):
        say(f"\nNot shown: {len(stored) - len(shown)} retired. Use --all.")
    if suspended:
        say("\nSuspended, until `etude approve NAME`:")
        say("\n".join(f"  {name}: {reason}" for name, reason in suspended.items()))
    if proposed:
        say(f"\nA proposed change waits for: {', '.join(sorted(proposed))}. See `etude diff NAME`.")
    if unread:
        say("\nThese folders of skills/ cannot be loaded. `etude lint` says why.")
    versions = {skill.name: skill.version for skill in stored}
    for name in sorted(unread):
        say(f"  {name}" + (f" (Etude keeps version {versions[name]})" if name in versions else ""))
    return None


@commands.command()
def show(
    name: Annotated[str, typer.Argument(help="A skill's name, from `etude skills`.")],
    draw: Annotated[bool, typer.Option("--mermaid", help="Draw a pipeline in Mermaid.")] = False,
    python: Annotated[
        bool, typer.Option("--python", help="Print a program, or a pipeline written as one.")
    ] = False,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Show a skill in plain words, with its evidence."""
    from etude.library import skill_text
    from etude.library.versions import describe_skill

    opened = open_library(library)
    detail = describe_skill(opened, name)
    skill = detail.version.skill
    if python:
        source = skill_text.python_source(opened, skill)
        return say_json({"name": skill.name, "python": source}) if as_json else say(source.rstrip())
    if draw:
        return say(skill_text.mermaid_diagram(opened, skill))
    body = _body(skill, skill_text.text_of(skill, opened.policy))
    if as_json:
        return say_json(_as_data(skill) | {"text": body} | _detail_as_data(detail))
    say(f"# {skill.name}\n\n{_told(skill.description, body)}\n")
    if others := sorted(skill.files.keys() - skill_text.OWN_FILES):
        say(f"## Other files, in {Path(library, 'skills', name)}\n")
        say("".join(f"- {path}\n" for path in others))
    say("## Evidence\n")
    for line in _evidence(detail):
        say(f"- {line}")
    if detail.is_proposed:
        say(f"\nA proposed change waits, which `approve` would accept. See `etude diff {name}`.")
    return None


def _told(description: str, body: str) -> str:
    """Return both texts. A lesson's two start with the same sentence, which is said once."""
    first = description.partition(". ")[0]
    if first != description and body.startswith(f"{first}. "):
        return f"{description}\n\n{body.removeprefix(f'{first}. ')}"
    return f"{description}\n\n{body}"


def _body(skill: "Skill", text: "ShownText") -> str:
    """Return a skill as Markdown, with what it runs after what a person wrote about it."""
    from etude.skills.skill import PERSON

    if text.source:
        return (
            f"{text.markdown}\n\n## What it runs\n\n{textwrap.indent(text.source, '    ')}".strip()
        )
    if text.markdown and text.notes and skill.author == PERSON:
        return f"{text.notes}\n\n# What {skill.form}.json does\n\n{text.markdown}"
    return text.markdown or text.notes


def _evidence(detail: "SkillDetail") -> Iterator[str]:
    version, skill, use = detail.version, detail.version.skill, detail.use
    where = "".join(f", for {label}={value}" for label, value in skill.scope.items())
    standing = f"{version.status.capitalize()} {skill.form}, version {skill.version}"
    yield f"{standing}, by {skill.author}{where}."
    if detail.origin:
        yield f"Added from {detail.origin}."
    if evidence := skill.evidence:
        if evidence.summary:
            yield evidence.summary
        if evidence.lacks and skill.state == "active":
            yield f"A person approved it. `etude history {skill.name}` says why it waited."
        elif evidence.lacks:
            yield f"Not admitted: {evidence.lacks}."
    if sources := detail.sources:
        yield f"Learned from {len(sources):,} episodes, such as {', '.join(sources[:3])}."
    if detail.private:
        yield (
            f"Kept out of skills/ and exports, since {detail.private}. "
            f"If nothing in it is private, `etude approve {skill.name}` puts it there."
        )
    for fault in detail.faults:
        yield f"pipeline.json has a fault, to be corrected: {fault}."
    for sentence in detail.drift:
        yield f"Its texts disagree: {sentence}."
    if detail.barred:
        yield f"It hands back before {', '.join(detail.barred)}, which may_write does not name."
    for test in version.tests:
        yield f"Paired test: {test}"
    if use.uses:
        unknown = use.uses - use.successes - use.failures
        outcomes = f"{use.successes:,} succeeded, {use.failures:,} failed, {unknown:,} unknown"
        yield f"Used {counted(use.uses, 'time')}: {outcomes}."
    yield from detail.health.lines()
    if detail.holdout.trials:
        yield f"Holdout: {detail.holdout}."
    if version.suspension:
        yield f"Suspended: {version.suspension}. `etude approve {skill.name}` resumes it."


def _detail_as_data(detail: "SkillDetail") -> dict[str, object]:
    from etude.skills.pipeline import FILE_NAME

    version, skill = detail.version, detail.version.skill
    return {
        "pipeline": json.loads(skill.files[FILE_NAME]) if skill.form == "pipeline" else None,
        "episodes": detail.sources,
        "origin": detail.origin,
        "proposal": detail.is_proposed,
        "private": detail.private,
        "drift": detail.drift,
        "use": vars(detail.use),
        "audits": vars(detail.health.audits),
        "hand_backs": detail.health.hand_backs,
        "holdout": holdout_json(detail.holdout) if detail.holdout.trials else None,
        "tests": [vars(test) for test in version.tests],
        "suspended": version.suspension,
        "files": sorted(skill.files),
    }


def _as_data(skill: "Skill") -> dict[str, object]:
    from etude.skills.skill import Evidence

    about = ("name", "state", "form", "description", "author", "version", "scope")
    evidence = skill.evidence or Evidence()
    return {key: getattr(skill, key) for key in about} | evidence.model_dump()


def _row(skill: "Skill", is_suspended: bool) -> tuple[str, ...]:
    evidence = skill.evidence
    support = str(evidence.support) if evidence else "-"
    precision = f"{evidence.precision:.2f}" if evidence and evidence.precision is not None else "-"
    state = "suspended" if is_suspended else skill.state
    return skill.name, state, skill.form, support, precision, shortened(skill.description)
