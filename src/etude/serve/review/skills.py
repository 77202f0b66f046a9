"""The list of skills."""

from typing import get_args

from starlette.responses import Response

from etude.library.holds import commonest_hand_backs, holds_on
from etude.library.skills import STATES, search_skills
from etude.serve.review.site import PageRequest, Site
from etude.skills.skill import Form

ROWS = 50
REASONS = 5


def library(site: Site, asked: PageRequest) -> Response:
    search, state = asked["q"].strip(), asked.choice("state", STATES)
    form, order = asked.choice("form", get_args(Form)), asked.choice("sort", ("name", "effect"))
    found = search_skills(site.opened, search, state, form, order, asked.number("page"), ROWS)
    counts = {name: found.counts[name] for name in STATES if found.counts[name] or name == state}
    query = {"q": search, "state": state, "form": form, "sort": order}
    is_front_page = found.paging.number == 1 and not (search or state or form)
    values = vars(found) | {
        "counts": counts,
        "holds": holds_on(site.opened, [row.name for row in found.rows]),
        "hand_backs": commonest_hand_backs(site.opened, REASONS) if is_front_page else [],
    }
    return site.page("library.html", query=query, forms=get_args(Form), **values)
