"""Savings, and experiments."""

from markupsafe import Markup
from starlette.responses import Response

from etude.library.experiments import report_in
from etude.library.savings import dollars, stats_assumptions, top_savings
from etude.serve.review.chart import charts
from etude.serve.review.site import PageRequest, Site

SKILLS_SHOWN = 20


def savings_page(site: Site, asked: PageRequest) -> Response:
    found, skill_count = top_savings(site.opened, SKILLS_SHOWN)
    total = found.total
    measures = ["turns", "tokens"]
    if found.price and total.net.money is not None:
        measures.append("money")
    measure = asked.choice("measure", measures) or "turns"
    days = {
        day: (made := getattr(balance.made, measure), made - getattr(balance.net, measure))
        for day, balance in found.days.items()
    }
    ranked = sorted(found.skills.items(), key=lambda pair: -pair[1].net.tokens)
    return site.page(
        "savings.html",
        total=total,
        price=found.price,
        dollars=dollars,
        assumptions=stats_assumptions(found),
        measures=measures,
        measure=measure,
        charts=days and charts(days),
        skills=ranked,
        skill_count=skill_count,
    )


def experiments(site: Site, asked: PageRequest) -> Response:
    folders = [folder for folder in site.experiments if folder.is_dir()]
    number = min(asked.number("show"), len(folders) - 1)
    report = report_in(folders[number]) if folders else None
    return site.page(
        "experiments.html",
        folders=folders,
        number=number,
        tasks=report.tasks if report else 0,
        curves=report and Markup(report.curves),
        tables=report and report.tables,
        methods=report and report.methods,
    )
