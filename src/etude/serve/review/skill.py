"""A skill, and its files."""

from starlette.responses import Response

from etude.errors import EtudeError
from etude.library.editing import impact_between
from etude.library.holds import commonest_hand_backs, holds_on
from etude.library.skill_text import changes, editable_texts, text_of
from etude.library.versions import (
    PastVersion,
    ShownVersion,
    describe_skill,
    find_version,
    recent_activity,
    version_history,
)
from etude.serve.review.approvals import what_was_done
from etude.serve.review.graph import draw
from etude.serve.review.site import PageRequest, Site
from etude.skills.call_graph import pipeline_of

SHOWN = 8  # rows of each list


def overview(site: Site, asked: PageRequest) -> Response:
    opened, name, policy = site.opened, asked["name"], site.policy
    detail = describe_skill(opened, name, asked.number("version"))
    version, skill = detail.version, detail.version.skill
    activity, (_, history) = recent_activity(opened, skill, SHOWN), version_history(opened, name)
    against = asked.number("against") or _compared_with(version, history)
    other = find_version(opened, name, against).skill if asked["version"] and against else None
    return site.page(
        "skill.html",
        v=version,
        skill=skill,
        text=text_of(skill, policy),
        graph=activity.traffic and draw(pipeline_of(skill), policy.is_write, activity.traffic),
        barred=detail.barred,
        knows_reads=bool(policy.read_only),
        tally=detail.use,
        holdout=detail.holdout,
        entries=[(past.entry, past.status) for past in history],
        other=other,
        changes=other and changes(other, skill, policy),
        impact=other and impact_between(opened, other, skill),
        hold=holds_on(opened, [name]).get(name) if version.is_current else None,
        drift=detail.drift,
        faults=detail.faults,
        audits=detail.health.audits,
        hand_backs=commonest_hand_backs(opened, SHOWN, name),
        is_decided=asked["decided"] == name,
        done=what_was_done(asked),
        **vars(activity),
    )


def file(site: Site, asked: PageRequest) -> Response:
    path = asked["path"]
    version = find_version(site.opened, asked["name"], asked.number("version"))
    skill = version.skill
    if path not in skill.files:
        raise EtudeError(f"Version {skill.version} of {skill.name} has no file {path!r}.")
    text = editable_texts(skill, [path]).get(path)
    return site.page("file.html", v=version, skill=skill, path=path, text=text)


def _compared_with(version: ShownVersion, history: list[PastVersion]) -> int:
    """Return the version before this one or, if this was never put to use, the one in use."""
    if version.entry.mark in ("proposed", "rejected", "superseded"):
        return version.current.version
    entries = (past.entry for past in history)
    earlier = (e for e in entries if e.version < version.skill.version and not e.mark)
    return next((entry.version for entry in earlier), 0)
