"""The list of skills."""

from typing import get_args

from starlette.responses import Response

from etude.library.skills import STATES, search_skills
from etude.serve.review.site import PageRequest, Site
from etude.skills.skill import Form

ROWS = 50


def library(site: Site, asked: PageRequest) -> Response:
    search, state = asked["q"].strip(), asked.choice("state", STATES)
    form, order = asked.choice("form", get_args(Form)), asked.choice("sort", ("name", "effect"))
    found = search_skills(site.opened, search, state, form, order, asked.number("page"), ROWS)
    counts = {name: found.counts[name] for name in STATES if found.counts[name] or name == state}
    query = {"q": search, "state": state, "form": form, "sort": order}
    values = vars(found) | {"counts": counts}
    return site.page("library.html", query=query, forms=get_args(Form), **values)
