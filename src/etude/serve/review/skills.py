"""The library."""

from collections import Counter
from typing import get_args

from starlette.responses import Response

from etude.lifecycle.monitor import suspensions
from etude.serve.review.site import PageRequest, Pagination, Site
from etude.skills.skill import Form
from etude.store.usage import Holdout

STATES = ("active", "candidate", "suspended", "retired")
ROWS = 50


def library(site: Site, asked: PageRequest) -> Response:
    search, state = asked["q"].strip(), asked.choice("state", STATES)
    form, order = asked.choice("form", get_args(Form)), asked.choice("sort", ("name", "effect"))
    with site.store.reading() as db:
        suspended, tests = suspensions(db), db.evaluations.latest()
        matches = db.catalogue.search(search)
        states = {
            name: "suspended" if name in suspended else its_state
            for name, its_state, its_form in matches
            if form in ("", its_form)
        }
        names = [name for name in states if state in ("", states[name])]
        if order == "name":
            names.sort(key=str.casefold)
        elif order == "effect":
            effects = {
                name: one.value for name, t in db.usage.holdouts().items() if (one := t.effect)
            }
            effects |= {name: test.effect for name, test in tests.items()}
            names.sort(key=lambda name: (name not in effects, effects.get(name, 0)))
        elif not search:
            uses = db.usage.times_called_for()
            names.sort(key=lambda name: (STATES.index(states[name]), -uses[name]))
        paging = Pagination(len(names), ROWS, asked.number("page"))
        rows, proposed, unread = (
            db.catalogue.listed(names[paging.part]),
            db.skills.pending_proposals(),
            db.checkouts.problems(),
        )
        used = {row.name: list(db.usage.version_tallies(row.name).values()) for row in rows}
        trials = {row.name: Holdout(db.usage.holdout_trials(row.name, row.version)) for row in rows}
    counts = Counter(states.values())
    return site.page(
        "library.html",
        rows=rows,
        paging=paging,
        query={"q": search, "state": state, "form": form, "sort": order},
        counts={one: counts[one] for one in STATES if counts[one] or one == state},
        forms=get_args(Form),
        states=states,
        used=used,
        tests=tests,
        trials=trials,
        proposed=proposed,
        unread=unread,
    )
