"""The queue, and what a person does with a skill."""

import re
from typing import get_args

from starlette.responses import RedirectResponse, Response

from etude.errors import EtudeError
from etude.library import curation, versions
from etude.library.opened import Seen
from etude.library.skill_text import OWN_FILES, changes, editable_texts, text_of
from etude.serve.review.render import url
from etude.serve.review.site import PageRequest, Site

CARDS = 10
FILE_FIELD = "file:"

AGAIN = "Nothing was done. Look at it again, and then decide."


def queue(site: Site, asked: PageRequest) -> Response:
    waiting = versions.review_queue(site.opened, asked.number("page"), CARDS)
    decided, settled = versions.just_decided(site.opened, asked["decided"], asked.number("step"))
    cards = [
        (v, text_of(v.skill, site.policy), changes(v.current, v.skill, site.policy))
        for v in waiting.versions
    ]
    return site.page("queue.html", cards=cards, decided=decided, settled=settled, **vars(waiting))


def decide(site: Site, asked: PageRequest) -> Response:
    name, version = asked["name"], asked.number("version")
    action = next((known for known in get_args(versions.Action) if known == asked["action"]), None)
    if not action:
        raise EtudeError("The form names no decision.")
    try:
        site.check_token(asked)
        versions.decide(site.opened, action, name, version, asked["view"])
    except EtudeError as error:
        return site.problem(f"{error} {AGAIN}", 409, name=name)
    return RedirectResponse(_place_left(asked), 303)


def settle_step(site: Site, asked: PageRequest) -> Response:
    site.check_token(asked)
    number, action = asked.number("number"), asked.choice("action", ("approve", "reject"))
    if not action:
        raise EtudeError("The form names no decision.")
    curation.settle_step(site.opened, number, is_approved=action == "approve")
    return RedirectResponse(url("queue", step=number, page=asked.number("page")), 303)


def editor(site: Site, asked: PageRequest) -> Response:
    return _editor(site, asked, asked.number("version"), {})


def save(site: Site, asked: PageRequest) -> Response:
    """Save an edit. Whatever goes wrong, the answer holds the text that was posted."""
    texts = {
        field.removeprefix(FILE_FIELD): re.sub(r"\r\n?", "\n", text)
        for field, text in asked.items()
        if field.startswith(FILE_FIELD)
    }
    seen = Seen(asked["name"], asked.number("version"), asked["view"])
    try:
        site.check_token(asked)
        versions.save_edit(site.opened, seen, texts, approve=asked["action"] == "approve")
    except EtudeError as error:
        try:
            return _refused(site, asked, texts, error)
        except EtudeError:
            return site.problem(f"{error} Your edit was not saved.", 409, texts)
    return RedirectResponse(_place_left(asked), 303)


def _refused(site: Site, asked: PageRequest, texts: dict[str, str], error: EtudeError) -> Response:
    """Offer the edit again, on top of the version in use if the skill has moved on."""
    then = versions.find_version(site.opened, asked["name"], asked.number("version"))
    seen = versions.find_version(site.opened, asked["name"], asked.number("current")).skill
    now = then.skill if then.status == "proposed" else then.current
    stored = editable_texts(then.skill, texts)
    typed = {path: text for path, text in texts.items() if text != stored.get(path)}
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
    version = versions.find_version(site.opened, asked["name"], number)
    paths = [asked["path"]] if asked["path"] in version.skill.files else OWN_FILES
    values = {"error": "", "is_outdated": False, "meanwhile": []} | more
    return site.page(
        "edit.html",
        status,
        v=version,
        skill=version.skill,
        texts=editable_texts(version.skill, paths) | typed,
        asked=asked,
        **values,
    )


def _place_left(asked: PageRequest) -> str:
    name, page = asked["name"], asked.number("page")
    return url("queue", decided=name, page=page) if page else url("skills", name, decided=name)
