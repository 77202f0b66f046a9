"""Whether a program for the example shop is really right, by the rows of a shop that is in no log.

Nothing of the gate is used: a program is run, and its writes are compared with those that are due.
"""

import re
from collections import Counter
from functools import cache, partial

from benchmarks.errands import SHOP, Job, Jobs
from etude.episodes.episode import Call
from etude.runtime.sandbox.linker import Catalogue, link
from etude.runtime.sandbox.programs import Returned, drive, run_linked
from etude.settings import Limits
from etude.skills.program import FILE_NAME, Program
from etude.skills.skill import Skill, skill_markdown
from etude.tools.policy import Policy
from etude.tools.toolbox import Toolbox, as_result
from examples import teacher
from examples.environment import Till
from examples.stock import NAMES, PRODUCTS

EACH = 24
POLICY = Policy(tuple(teacher.READ_ONLY), ("*",))


def truth_of(functions: dict[str, Program], call: Call, kind: str) -> str:
    """`right` if it does every job, `wrong` if it ever harms or misleads, and else `partial`."""
    catalogue = Catalogue(skills_of(functions))
    entry, found = catalogue.resolve(call.name, {}), Counter()
    for job in _jobs(kind) if entry else ():
        till = Till(teacher.fresh_shop(SHOP))
        toolbox, given = Toolbox(till.tools), {k: _for(job, v) for k, v in call.arguments.items()}
        linked = link(entry, catalogue, {}, till.tools)
        end, _ = drive(
            run_linked(linked, given, toolbox.parameters, POLICY, Limits()), toolbox.call
        )
        if till.refused or Counter(till.writes) - Counter(job.writes):
            return "wrong"
        if isinstance(end, Returned):
            tells = kind != "track" or job.fact.casefold() in as_result(end.result).casefold()
            if not tells or len(till.writes) < len(job.writes):
                return "wrong"
        found[isinstance(end, Returned)] += 1
    return "partial" if found[False] or not found else "right"


def skills_of(functions: dict[str, Program]) -> list[Skill]:
    def files(name: str, program: Program) -> dict[str, bytes]:
        return {"SKILL.md": skill_markdown(name, name, ""), FILE_NAME: program.source.encode()}

    return [Skill(k, k, "program", files(k, one), "benchmark") for k, one in functions.items()]


@cache
def _jobs(kind: str) -> list[Job]:
    jobs = Jobs(f"induction {kind}")
    statuses = ["pending", "shipped", "delivered"]
    branches = {
        "cancel": [partial(jobs.cancel, status) for status in statuses],
        "refund": [partial(jobs.refund, large) for large in (False, True)],
        "move": [jobs.move],
        "buy": [jobs.buy],
        "track": [partial(jobs.track, status) for status in statuses],
    }[kind]
    return [branches[n % len(branches)]() for n in range(EACH if kind != "move" else EACH // 2)]


def _for(job: Job, value: object) -> object:
    """This job's value of the same sort as one in the call of the run that was rewritten."""
    if re.fullmatch(r"#?\d{4}", str(value)):
        return type(value)(job.values.get("order", value))
    sorts = {
        "product": value in PRODUCTS,
        "name": value in NAMES,
        "home": re.match(r"\d+ \w", str(value)),
    }
    return next((job.values.get(sort, value) for sort, is_it in sorts.items() if is_it), value)
