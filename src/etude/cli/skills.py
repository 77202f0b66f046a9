"""`etude skills` and `etude show`."""

import json
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from etude.cli.options import DEFAULT_LIBRARY, JsonOption, LibraryOption, open_library
from etude.cli.output import say, say_json, say_table, shortened
from etude.errors import EtudeError

if TYPE_CHECKING:
    from etude.library.facade import Library
    from etude.skills.skill import Skill
    from etude.store.transaction import Transaction
    from etude.tools.policy import Policy

commands = typer.Typer()

STATES = ("active", "candidate", "retired")


@commands.command()
def skills(
    everything: Annotated[bool, typer.Option("--all", help="Retired skills too.")] = False,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """List the skills, with the state and evidence of each."""
    from etude.lifecycle.monitor import suspensions

    with open_library(library)._store.reading() as db:
        stored, proposed, unread = (
            db.skills.load(),
            db.skills.pending_proposals(),
            db.checkouts.problems(),
        )
        suspended = suspensions(db)
    shown = [skill for skill in stored if everything or skill.state != "retired"]
    shown.sort(key=lambda skill: STATES.index(skill.state))
    if as_json:
        listed = [
            _facts(skill)
            | {"proposal": skill.name in proposed, "problem": unread.get(skill.name)}
            | {"suspended": suspended.get(skill.name)}
            for skill in shown
        ]
        others = sorted(unread.keys() - {skill.name for skill in shown})
        listed += [{"name": n, "state": "unreadable", "problem": unread[n]} for n in others]
        return say_json(listed)
    if shown:
        rows = (_row(skill, skill.name in suspended) for skill in shown)
        say_table(("Name", "State", "Form", "Support", "Precision", "Description"), rows)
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
    from etude.lifecycle.active import runnable
    from etude.skills.diagram import mermaid
    from etude.skills.folder import FORM_FILES
    from etude.skills.pipeline import FILE_NAME

    opened = open_library(library)
    with opened._store.reading() as db:
        skill = db.skills.find(name)
        sources, is_proposed = (
            sorted(db.skills.sources_of(skill)),
            name in db.skills.pending_proposals(),
        )
        in_use, in_use_json = _in_use(db, skill)
    if python:
        source = _source(skill, opened)
        return say_json({"name": skill.name, "python": source}) if as_json else say(source.rstrip())
    if draw and skill.form != "pipeline":
        raise EtudeError(f"{name} is a {skill.form}, and only a pipeline can be drawn.")
    if draw:
        return say(mermaid(runnable(skill).pipeline, opened._policy.is_write))
    if as_json:
        pipeline = json.loads(skill.files[FILE_NAME]) if skill.form == "pipeline" else None
        text = _body(skill, opened._policy)
        more = {"text": text, "pipeline": pipeline, "episodes": sources, "proposal": is_proposed}
        return say_json(_facts(skill) | more | in_use_json | {"files": sorted(skill.files)})
    where = "".join(f", for {label}={value}" for label, value in skill.scope.items())
    say(f"# {skill.name}\n\n{_told(skill.description, _body(skill, opened._policy))}\n")
    if others := sorted(skill.files.keys() - {"SKILL.md", *FORM_FILES}):
        say(f"## Other files, in {Path(library, 'skills', name)}\n")
        say("".join(f"- {path}\n" for path in others))
    say("## Evidence\n")
    state = "suspended" if in_use_json["suspended"] else skill.state
    standing = f"{state.capitalize()} {skill.form}, version {skill.version}"
    say(f"- {standing}, by {skill.author}{where}.")
    for line in (*_evidence(skill, sources, opened._policy), *in_use):
        say(f"- {line}")
    if is_proposed:
        say(f"\nA proposed change waits, which `approve` would accept. See `etude diff {name}`.")
    return None


def _source(skill: "Skill", library: "Library") -> str:
    from etude.runtime.codegen.function import as_python
    from etude.skills.call_graph import program_of
    from etude.skills.skill import PERSON

    if skill.form == "program":
        return program_of(skill).source
    if skill.form != "pipeline":
        raise EtudeError(f"{skill.name} is a {skill.form}. Only pipelines and programs are Python.")
    own = [one.name for one in library._store.skills.load(state="active") if one.author == PERSON]
    return as_python(skill, library._policy.is_write, own)


def _told(description: str, body: str) -> str:
    """A lesson's description and its body start with the same sentence, which is said once."""
    first = description.partition(". ")[0]
    if first != description and body.startswith(f"{first}. "):
        return f"{description}\n\n{body.removeprefix(f'{first}. ')}"
    return f"{description}\n\n{body}"


def _body(skill: "Skill", policy: "Policy") -> str:
    """Steps are told from the file that runs, since a person may have edited either file."""
    from etude.skills.call_graph import program_of
    from etude.skills.explanation import in_words
    from etude.skills.front_matter import parse_front_matter
    from etude.skills.skill import PERSON

    written = parse_front_matter(skill.files["SKILL.md"], skill.name).body.strip()
    if skill.form == "program" and (source := program_of(skill).source.strip()) not in written:
        return f"{written}\n\n## What it runs\n\n{textwrap.indent(source, '    ')}".strip()
    steps = in_words(skill, policy.is_write).strip()
    if steps and skill.author == PERSON and written != steps:
        return f"{written}\n\n# What {skill.form}.json does\n\n{steps}"
    return steps or written


def _evidence(skill: "Skill", sources: list[str], policy: "Policy") -> list[str]:
    from etude.lifecycle.active import runnable

    lines = []
    if evidence := skill.evidence:
        lines += [evidence.summary] if evidence.summary else []
        if evidence.lacks and skill.state == "active":
            lines.append(f"A person approved it. `etude history {skill.name}` says why it waited.")
        elif evidence.lacks:
            lines.append(f"Not admitted: {evidence.lacks}.")
    if sources:
        lines.append(f"Learned from {len(sources):,} episodes, such as {', '.join(sources[:3])}.")
    tools = runnable(skill).pipeline.tools if skill.form == "pipeline" else []
    if barred := [tool for tool in tools if not policy.allows(tool)]:
        lines.append(f"It hands back before {', '.join(barred)}, which may_write does not name.")
    return lines


def _in_use(db: "Transaction", skill: "Skill") -> tuple[list[str], dict[str, object]]:
    """What has been found since this version was admitted, in words and as JSON."""
    from etude.cli.evidence import holdout_json
    from etude.lifecycle.monitor import suspensions
    from etude.store.usage import Holdout, UseCounts
    from etude.text.tokens import counted

    name, version = skill.name, skill.version
    tally, why = db.usage.version_tallies(name).get(version, UseCounts()), suspensions(db).get(name)
    tests = db.evaluations.of_skill(name).get(version, [])
    holdout = Holdout(db.usage.holdout_trials(name, version))
    lines = [f"Paired test: {test}" for test in tests]
    if tally.uses:
        unknown = tally.uses - tally.successes - tally.failures
        outcomes = f"{tally.successes:,} succeeded, {tally.failures:,} failed, {unknown:,} unknown"
        lines.append(f"Used {counted(tally.uses, 'time')}: {outcomes}.")
    lines += [f"Holdout: {holdout}."] * bool(holdout.trials)
    lines += [f"Suspended: {why}. `etude approve {name}` resumes it."] * bool(why)
    return lines, {
        "use": vars(tally),
        "holdout": holdout_json(holdout) if holdout.trials else None,
        "tests": [vars(test) for test in tests],
        "suspended": why,
    }


def _facts(skill: "Skill") -> dict[str, object]:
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
