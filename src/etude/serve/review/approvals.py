"""The queue, and what a person does with a skill."""

from collections.abc import Callable

from starlette.responses import RedirectResponse, Response

from etude.curate.callers import retest_callers
from etude.errors import EtudeError
from etude.library.versions import changes, text_of, version_of
from etude.lifecycle import approval, curation
from etude.lifecycle import edits as editing
from etude.serve.review.render import url
from etude.serve.review.site import PageRequest, Pagination, Site
from etude.skills.explanation import with_updated_markdown
from etude.skills.folder import FORM_FILES
from etude.skills.standard import MAIN_FILE
from etude.store import curations
from etude.store.transaction import Transaction
from etude.verify.traffic import replayed
from etude.workdir.working_copy import changing_skills, sync

CARDS = 10
FILE_FIELD = "file:"

ACTIONS: dict[str, Callable[[Transaction, str, int], object]] = {
    "approve": approval.approve,
    "reject": approval.reject,
    "retire": lambda db, name, version: approval.retire(db, name),
    "restore": approval.roll_back,
}
AGAIN = "Nothing was done. Look at it again, and then decide."


def queue(site: Site, asked: PageRequest) -> Response:
    with site.store.reading() as db:
        pending = db.catalogue.waiting()
        paging = Pagination(len(pending), CARDS, asked.number("page"))
        shown = pending[paging.part]
        versions = [version_of(db, *one) for one in shown if isinstance(one, tuple)]
        edits = [v.skill for v in versions if v.skill.form == "pipeline" and not v.is_current]
        replays = {(s.name, s.version): replayed(db, s, site.policy, 1 / len(edits)) for s in edits}
        decided = db.skills.load(name=asked["decided"])
        number = asked.number("step")
        settled = [s for s in db.curations.load() if s.number == number] if number else []
    cards = [
        (v, text_of(v.skill, site.policy), changes(v.current, v.skill, site.policy))
        for v in versions
    ]
    steps = [one for one in shown if isinstance(one, curations.CurationStep)]
    return site.page(
        "queue.html",
        replays=replays,
        cards=cards,
        steps=steps,
        paging=paging,
        decided=decided,
        settled=settled,
    )


def decide(site: Site, asked: PageRequest) -> Response:
    name, version, action = asked["name"], asked.number("version"), asked.choice("action", ACTIONS)
    if not action:
        raise EtudeError("The form names no decision.")
    try:
        site.check_token(asked)
        with editing.as_seen(site.store, name, version, asked["view"]) as db:
            ACTIONS[action](db, name, version)
    except EtudeError as error:
        return site.problem(f"{error} {AGAIN}", 409, name=name)
    return _onwards(site, _place_left(asked))


def settle_step(site: Site, asked: PageRequest) -> Response:
    site.check_token(asked)
    number, actions = asked.number("number"), ("approve", "reject")
    sync(site.store)
    with changing_skills(site.store, only=()) as db:
        planned = {step.number: step for step in db.curations.load("planned")}
        if number not in planned or not asked.choice("action", actions):
            raise EtudeError(f"Step {number} no longer waits for a decision. Nothing was done.")
        settle = curation.carry_out if asked["action"] == "approve" else curation.reject
        settle(db, planned[number])
    return _onwards(site, url("queue", step=number, page=asked.number("page")))


def editor(site: Site, asked: PageRequest) -> Response:
    return _editor(site, asked, asked.number("version"), {})


def save(site: Site, asked: PageRequest) -> Response:
    """Whatever goes wrong, the answer holds the text that was posted."""
    texts = {
        field.removeprefix(FILE_FIELD): editing.plain_lines(text)
        for field, text in asked.items()
        if field.startswith(FILE_FIELD)
    }
    name, version = asked["name"], asked.number("version")
    try:
        site.check_token(asked)
        with editing.as_seen(site.store, name, version, asked["view"]) as db:
            base = db.skills.find_version(name, version)
            edit = with_updated_markdown(base, editing.edited(base, texts), site.policy.is_write)
            editing.put_to_use(db, edit, version, approve=asked["action"] == "approve")
    except EtudeError as error:
        try:
            return _refused(site, asked, texts, error)
        except EtudeError:
            return site.problem(f"{error} Your edit was not saved.", 409, texts)
    return _onwards(site, _place_left(asked))


def _refused(site: Site, asked: PageRequest, texts: dict[str, str], error: EtudeError) -> Response:
    """If the skill has moved on, the edit is offered again on top of the version in use."""
    with site.store.reading() as db:
        then = version_of(db, asked["name"], asked.number("version"))
        seen = db.skills.find_version(asked["name"], asked.number("current"))
    now = then.skill if then.status == "proposed" else then.current
    typed = {p: t for p, t in texts.items() if t != editing.text_of(then.skill.files.get(p, b""))}
    is_outdated = then.view != asked["view"]
    return _editor(
        site,
        asked,
        now.version,
        typed,
        409 if is_outdated else 422,
        error=str(error),
        is_outdated=is_outdated,
        meanwhile=changes(seen, then.current, site.policy),
    )


def _editor(
    site: Site,
    asked: PageRequest,
    number: int,
    typed: dict[str, str],
    status: int = 200,
    **more: object,
) -> Response:
    with site.store.reading() as db:
        version = version_of(db, asked["name"], number)
    files = version.skill.files
    paths = [asked["path"]] if asked["path"] in files else [*FORM_FILES, MAIN_FILE]
    texts = {path: editing.text_of(files[path]) for path in paths if path in files} | typed
    values = {"error": "", "is_outdated": False, "meanwhile": []} | more
    return site.page(
        "edit.html",
        status,
        v=version,
        skill=version.skill,
        texts={path: text for path, text in texts.items() if text is not None},
        asked=asked,
        **values,
    )


def _place_left(asked: PageRequest) -> str:
    name, page = asked["name"], asked.number("page")
    return url("queue", decided=name, page=page) if page else url("skills", name, decided=name)


def _onwards(site: Site, target: str) -> Response:
    retest_callers(site.store, site.policy)
    return RedirectResponse(target, 303)
