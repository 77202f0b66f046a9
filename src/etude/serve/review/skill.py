"""A skill, and its files."""

from starlette.responses import Response

from etude.errors import EtudeError
from etude.library.versions import ShownVersion, changes, status_of, text_of, version_of
from etude.lifecycle import edits
from etude.serve.review.graph import draw
from etude.serve.review.site import PageRequest, Site
from etude.skills.call_graph import pipeline_of
from etude.store.usage import Holdout, UseCounts
from etude.store.versions import HistoryEntry
from etude.verify.traffic import replayed

SHOWN = 8  # rows of each list


def overview(site: Site, asked: PageRequest) -> Response:
    name, policy = asked["name"], site.policy
    with site.store.reading() as db:
        version = version_of(db, name, asked.number("version"))
        skill, entries, used = (
            version.skill,
            db.versions.history(name),
            db.usage.version_tallies(name),
        )
        other = asked.number("against") or _compared_with(version, entries)
        other_skill = db.skills.find_version(name, other) if asked["version"] and other else None
        source_count, sources = db.episodes.search(0, SHOWN, source_of=name)
        values = {
            "uses": db.usage.uses_of(name, skill.version, SHOWN),
            "holdout": Holdout(db.usage.holdout_trials(name, skill.version)),
            "feedback": db.feedback.by_skill(name).get(name, []),
            "problem": db.checkouts.problems().get(name),
        }
        passed = replayed(db, skill, policy) if skill.form == "pipeline" else None
    tools = pipeline_of(skill).tools if passed else []
    return site.page(
        "skill.html",
        v=version,
        skill=skill,
        text=text_of(skill, policy),
        traffic=passed,
        graph=passed and draw(pipeline_of(skill), policy.is_write, passed),
        barred=[tool for tool in tools if not policy.allows(tool)],
        knows_reads=bool(policy.read_only),
        tally=used.get(skill.version, UseCounts()),
        used=used,
        entries=[(entry, status_of(entry, version.current)) for entry in entries],
        other=other_skill,
        changes=other_skill and changes(other_skill, skill, policy),
        sources=sources,
        source_count=source_count,
        is_decided=asked["decided"] == name,
        **values,
    )


def file(site: Site, asked: PageRequest) -> Response:
    path = asked["path"]
    with site.store.reading() as db:
        version = version_of(db, asked["name"], asked.number("version"))
    skill = version.skill
    if path not in skill.files:
        raise EtudeError(f"Version {skill.version} of {skill.name} has no file {path!r}.")
    text = edits.text_of(skill.files[path])
    return site.page("file.html", v=version, skill=skill, path=path, text=text)


def _compared_with(version: ShownVersion, entries: list[HistoryEntry]) -> int:
    """The version before it or, if it was never put to use, the one that is."""
    if version.entry.mark in ("proposed", "rejected", "superseded"):
        return version.current.version
    earlier = (e for e in entries if e.version < version.skill.version and not e.mark)
    return next((entry.version for entry in earlier), 0)
