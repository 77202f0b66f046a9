"""The queue, and what a person does with a skill."""

from typing import get_args

from starlette.responses import RedirectResponse, Response

from etude.errors import EtudeError
from etude.library import curation, versions
from etude.library.holds import holds_on
from etude.library.skill_text import changes, text_of
from etude.serve.review.render import url
from etude.serve.review.site import PageRequest, Site

CARDS = 10
HOLDS_SHOWN = 20

AGAIN = "Nothing was done. Look at it again, and then decide."
_DONE = {
    "approve": "You approved version {}.",
    "reject": "You rejected version {}.",
    "retire": "You retired it.",
    "restore": "You went back to version {}.",
    "edit": "You saved your edit as version {}.",
    "nothing": "Nothing was changed.",
}


def queue(site: Site, asked: PageRequest) -> Response:
    waiting = versions.review_queue(site.opened, asked.number("page"), CARDS)
    decided, settled = versions.just_decided(site.opened, asked["decided"], asked.number("step"))
    cards = [
        (v, text_of(v.skill, site.policy), changes(v.current, v.skill, site.policy))
        for v in waiting.versions
    ]
    return site.page(
        "queue.html",
        cards=cards,
        holds=list(holds_on(site.opened).items()),
        holds_shown=HOLDS_SHOWN,
        decided=decided,
        done=what_was_done(asked),
        settled=settled,
        **vars(waiting),
    )


def ask_to_retire(site: Site, asked: PageRequest) -> Response:
    detail = versions.describe_skill(site.opened, asked["name"])
    page = asked.number("page")
    return site.page("retire.html", v=detail.version, is_proposed=detail.is_proposed, page=page)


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
    return after_deciding(asked, action, version)


def settle_step(site: Site, asked: PageRequest) -> Response:
    site.check_token(asked)
    number, action = asked.number("number"), asked.choice("action", ("approve", "reject"))
    if not action:
        raise EtudeError("The form names no decision.")
    curation.settle_step(site.opened, number, is_approved=action == "approve")
    return RedirectResponse(url("queue", step=number, page=asked.number("page")), 303)


def after_deciding(asked: PageRequest, did: str, version: int) -> Response:
    """Lead back to the place that the person left, which then says what was done."""
    name, page = asked["name"], asked.number("page")
    place = ("queue",) if page else ("skills", name)
    return RedirectResponse(url(*place, decided=name, did=did, to=version, page=page), 303)


def what_was_done(asked: PageRequest) -> str:
    return _DONE.get(asked["did"], "").format(asked.number("to"))
