"""A skill's versions, and a person's decisions about them."""

from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from etude.cli.edit import change_as_data, say_change, say_impact
from etude.cli.options import DEFAULT_LIBRARY, JsonOption, LibraryOption, open_library
from etude.cli.output import progress_bar, say, say_json, say_table, scope_text

if TYPE_CHECKING:
    from etude.library.results import Approval, StoredEvaluation
    from etude.library.versions import Action
    from etude.skills.skill import Skill

commands = typer.Typer()

Name = Annotated[str, typer.Argument(help="The skill's name.")]
ProposalOption = Annotated[
    int | None, typer.Argument(help="Which proposed version, if there are several.")
]

_HOW = {
    "learning": "learned",
    "proposal": "written",
    "add": "added",
    "edit": "edited",
    "pull": "arrived in skills/",
}


@commands.command()
def history(
    name: Name, library: LibraryOption = DEFAULT_LIBRARY, as_json: JsonOption = False
) -> None:
    """List a skill's versions, proposed ones too."""
    from etude.library.versions import version_history

    skill, versions = version_history(open_library(library), name)
    rows, listed = [], []
    for past in versions:
        entry, status, tested = past.entry, past.status, past.tests
        when, proof = datetime.fromtimestamp(entry.created_at).astimezone(), entry.evidence
        summary = (proof.lacks or proof.summary) if proof else ""
        summary = _with_test(summary, tested)
        origin = f"{entry.author}, {_HOW[entry.via]}"
        rows.append((str(entry.version), status, f"{when:%Y-%m-%d %H:%M}", origin, summary))
        listed.append(
            {
                "version": entry.version,
                "status": status,
                "created_at": when.isoformat(timespec="seconds"),
                "author": entry.author,
                "via": entry.via,
                "scope": entry.scope,
                "evidence": proof and proof.model_dump(),
                "tests": [vars(test) for test in tested],
            }
        )
    if as_json:
        say_json({"name": name, "state": skill.state, "version": skill.version, "versions": listed})
        return
    say_table(("Version", "Status", "Date", "Author", "Evidence"), rows)
    if any(past.entry.mark == "proposed" for past in versions):
        say(f"\n`etude diff {name}` shows what is proposed. Then `approve` or `reject` it.")


@commands.command()
def diff(
    name: Name,
    old: Annotated[int | None, typer.Argument(help="The version to compare from.")] = None,
    new: Annotated[
        int | None, typer.Argument(help="The version to compare to. Default: the one in use.")
    ] = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Compare two versions of a skill.

    By default it shows what is proposed, or else the last change. For a pipeline, it also shows
    the change in words, and the recorded episodes whose writes would differ.
    """
    from etude.library import editing, skill_text
    from etude.library.versions import compare_versions

    opened = open_library(library)
    found = compare_versions(opened, name, old, new)
    before, after, changes = found.old, found.new, found.files
    shown = skill_text.changes(before, after, opened.policy) if after.form == "pipeline" else []
    with progress_bar() as progress:
        impact = editing.impact_between(opened, before, after, progress)
    if as_json:
        sides = [
            {"version": s.version, "author": s.author, "scope": s.scope} for s in (before, after)
        ]
        files = [asdict(change) for change in changes]
        about = {"name": name, "old": sides[0], "new": sides[1], "files": files}
        say_json(about | change_as_data(shown, impact))
        return
    by = f"proposed by {after.author}" if found.is_proposed else f"by {after.author}"
    say(f"{name}: version {before.version} (by {before.author}) to {after.version} ({by})")
    summary = after.evidence.summary if after.evidence else ""
    if found.is_proposed and (grounds := _with_test(summary, found.tests)):
        say(f"\n{grounds}")
    if before.scope != after.scope:
        say(f"\nScope: from {_scope(before)} to {_scope(after)}")
    for change in changes:
        say(f"\n{change.diff or f'{change.path}: {change.change}'}")
    if not changes:
        say("\nTheir files are the same.")
    for in_words in shown:
        if in_words.is_in_words:
            say_change(in_words)
    if impact:
        say_impact(impact)


@commands.command()
def rollback(
    name: Name,
    version: Annotated[
        int | None, typer.Argument(help="The version to return to. Default: the one before.")
    ] = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Return to an earlier version, with all of its files.

    It gets the state that it last had, but a suspended or retired skill stays so.
    """
    decision = _decide(library, "restore", name, version)
    _report(decision, as_json, "From now on, learners only propose changes to it.")


@commands.command()
def approve(
    names: Annotated[
        list[str],
        typer.Argument(help="The skills. A number after a name picks among its proposed versions."),
    ],
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Accept proposed versions, or make skills active.

    A skill may be a candidate, suspended or retired. If one cannot be approved, none is.
    """
    from etude.library.versions import approve_all

    decisions = approve_all(open_library(library), _with_versions(names))
    if as_json and len(decisions) > 1:
        return say_json([_as_data(decision) for decision in decisions])
    for decision in decisions:
        _report(decision, as_json)
    return None


@commands.command()
def reject(
    name: Name,
    version: ProposalOption = None,
    library: LibraryOption = DEFAULT_LIBRARY,
    as_json: JsonOption = False,
) -> None:
    """Turn down a proposed version or a candidate.

    Learning does not bring it back.
    """
    decision = _decide(library, "reject", name, version)
    remark = f"Version {decision.proposal} will not be proposed again."
    _report(decision, as_json, remark if decision.proposal else "")


@commands.command()
def retire(
    name: Name, library: LibraryOption = DEFAULT_LIBRARY, as_json: JsonOption = False
) -> None:
    """End a skill's use, and keep its history.

    Learning does not bring it back.
    """
    _report(_decide(library, "retire", name), as_json)


def _with_versions(words: list[str]) -> dict[str, int | None]:
    """Return the names, each with the number that follows it, if one does."""
    versions: dict[str, int | None] = {}
    last = None
    for word in words:
        if last is not None and word.isdecimal():
            versions[last], last = int(word), None
        else:
            versions[word], last = None, word
    return versions


def _as_data(decision: "Approval") -> dict[str, object]:
    skill = decision.skill
    now = {"name": skill.name, "state": skill.state, "version": skill.version}
    return now | {"proposal": decision.proposal}


def _with_test(summary: str, tests: list["StoredEvaluation"]) -> str:
    is_new = tests and str(tests[-1]) not in summary
    return f"{summary} Tested: {tests[-1]}".strip() if is_new else summary


def _decide(location: str, action: "Action", name: str, version: int | None = None) -> "Approval":
    from etude.library.versions import decide

    return decide(open_library(location), action, name, version)


def _report(decision: "Approval", as_json: bool, remark: str = "") -> None:
    skill = decision.skill
    if as_json:
        say_json(_as_data(decision))
        return
    state = "a candidate" if skill.state == "candidate" else skill.state
    say(f"{skill.name} is {state}, at version {skill.version}. {remark}".strip())
    if skill.state != "active":
        say(f"`etude approve {skill.name}` makes it active.")
    if decision.private and decision.stays_private:
        say(f"It stays out of skills/, since {decision.private}. Approving it again writes it.")
    elif decision.private:
        say(f"It is now in skills/, though {decision.private}. Read it before you commit it.")


def _scope(skill: "Skill") -> str:
    return scope_text(skill.scope) or "everywhere"
