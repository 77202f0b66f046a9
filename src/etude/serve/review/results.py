"""Savings, and experiments."""

from markupsafe import Markup
from starlette.responses import Response

from etude.labs.experiments.plot import learning_curves
from etude.labs.experiments.results import results_in
from etude.labs.experiments.summary import METHODS, summarise, tables
from etude.serve.review.chart import charts
from etude.serve.review.site import PageRequest, Site
from etude.verify.savings import savings

SKILLS_SHOWN = 20


def savings_page(site: Site, asked: PageRequest) -> Response:
    called = site.store.usage.times_called_for()
    found = savings(site.store, by_skill=[name for name, _ in called.most_common(SKILLS_SHOWN)])
    total = found.total
    measures = ["turns", "tokens", *["money"] * bool(found.price and total.net.money is not None)]
    measure = asked.choice("measure", measures) or "turns"
    days = {
        day: (made := getattr(one.made, measure), made - getattr(one.net, measure))
        for day, one in found.days.items()
    }
    ranked = sorted(found.skills.items(), key=lambda pair: -pair[1].net.tokens)
    return site.page(
        "savings.html",
        total=total,
        price=found.price,
        measures=measures,
        measure=measure,
        charts=days and charts(days),
        skills=ranked,
        skill_count=len(called),
    )


def experiments(site: Site, asked: PageRequest) -> Response:
    folders = [folder for folder in site.experiments if folder.is_dir()]
    number = min(asked.number("show"), len(folders) - 1)
    results = results_in(folders[number]) if folders else {}
    return site.page(
        "experiments.html",
        folders=folders,
        number=number,
        tasks=max((len(arm.trials) for arm in results.values()), default=0),
        curves=results and Markup(learning_curves(results)),  # It escapes what it is given
        tables=results and tables(summarise(results)),
        methods=METHODS,
    )
