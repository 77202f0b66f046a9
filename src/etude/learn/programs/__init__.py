"""Programs that a model writes from successful runs, for the tasks that no pipeline does.

One that is in use is tested again in each round, and repaired if it fails. One that is not is
derived again from the model's kept replies, so it costs nothing until there is something new.
"""

from etude.episodes.episode import scope_key
from etude.learn.learner import Learner, LearnerInput, LearnerResult
from etude.learn.programs.induction import induce
from etude.learn.programs.kinds import uncovered_kinds
from etude.learn.programs.namespace import AUTHOR
from etude.learn.programs.retests import keep_up
from etude.learn.programs.workshop import Workshop, is_asked_for, writers_of
from etude.llm.errors import BadReply, ModelError
from etude.text.tokens import counted
from etude.verify.cases import FAILURES, load_suites


def learn_programs(inputs: LearnerInput) -> LearnerResult:
    if inputs.store is None:
        return LearnerResult()
    here = inputs.scope
    suites = {
        suite: kept
        for suite, cases in load_suites(inputs.store).items()
        if (kept := [case for case in cases if scope_key(case.run.scope) == here])
    }
    failures = suites.pop(FAILURES, [])
    bench = inputs.bench if inputs.bench and scope_key(inputs.bench.scope) == here else None
    is_wanted = is_asked_for(inputs) or bench is not None
    if not suites and not (is_wanted and writers_of(inputs)):
        return LearnerResult()
    shop = Workshop(inputs, inputs.store, bench)
    kinds = uncovered_kinds(inputs, shop.tools_in(inputs.episodes), shop.active, shop.tasks)
    for suite, cases in suites.items():
        keep_up(shop, suite, cases, failures, kinds)
    for kind in kinds:
        try:
            if is_wanted and shop.models and not shop.is_settled(kind):
                induce(shop, shop.models, kind)
        except BadReply as error:
            runs = f"{counted(len(kind), 'run')} such as {kind[0].source or kind[0].id}"
            shop.findings.refusals.append(f"No program from {runs}. {error}")
        except ModelError:  # The report says why, and the next run goes on from here
            break
    return shop.findings


PROGRAMS = Learner(AUTHOR, learn_programs, withdraws=False, form="program")
