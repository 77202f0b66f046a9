"""Each goal that was reached through others becomes a workflow. No model is asked."""

from collections import defaultdict
from collections.abc import Iterator

from etude.episodes.episode import Episode
from etude.episodes.goals import goals_in, is_leaf, successful_leaves
from etude.learn.learner import Learner, LearnerInput, LearnerResult
from etude.learn.recorded import Recorded
from etude.learn.text_skills import draft_text, source_of
from etude.learn.workflows.drafts import MAX_STEPS, as_text
from etude.learn.workflows.routes import Route, RouteUse, generalised
from etude.learn.workflows.templates import lifted
from etude.text.tokens import counted, fold

AUTHOR = "plans"
MAX_TEXT = 1000  # characters of a goal or a step
MAX_ROUTES = 3  # to one goal


def consolidate(inputs: LearnerInput) -> LearnerResult:
    findings, too_long, rare = LearnerResult(), 0, 0
    episodes = {e.id: e for e in inputs.episodes if e.goal and e.goal.children}
    sources = {id: source_of(episode, inputs.policy) for id, episode in episodes.items()}
    routes = []
    for done, (id, episode) in enumerate(episodes.items()):
        inputs.progress("Consolidating plans", done, len(episodes))
        recorded, use = Recorded(episode), RouteUse(id, sources[id].task, episode.success is True)
        for goal, steps in _reached(episode):
            if len(steps) > MAX_STEPS or max(map(len, [goal, *steps])) > MAX_TEXT:
                too_long += 1
            elif all(lines := lifted(goal, steps, recorded)):
                routes.append(Route(lines, frozenset({use})))
    by_goal: defaultdict[str, list[Route]] = defaultdict(list)
    for route in sorted(generalised(routes), key=_merit):
        by_goal[fold(route.workflow.goal)].append(route)
    for goal, (best, *others) in by_goal.items():
        # A planner words its steps anew each time, so another route must have been taken twice.
        kept = [best, *(route for route in others if route.tasks > 1)][:MAX_ROUTES]
        rare += 1 + len(others) - len(kept)
        for rank, route in enumerate(kept):
            text, own = as_text(route.workflow), [sources[use.episode] for use in route.uses]
            findings.drafts.append(draft_text(inputs.name, text, AUTHOR, f"{goal} {rank}", own))
    if too_long:
        findings.refusals.append(
            f"No workflow from {counted(too_long, 'goal')} with more than {MAX_STEPS} steps, "
            f"or a text over {MAX_TEXT:,} characters."
        )
    if rare:
        findings.refusals.append(
            f"{counted(rare, 'rare route')} to a goal that has a better workflow."
        )
    return findings


def _reached(episode: Episode) -> Iterator[tuple[str, list[str]]]:
    """Yield each goal reached, with its steps. A failed task's root is not, whatever was said."""
    assert episode.goal
    for goal in goals_in(episode.goal):
        if is_leaf(goal) or (goal is episode.goal and episode.success is False):
            continue
        steps = [leaf.text for leaf in successful_leaves(goal)]
        if steps and steps != [goal.text]:
            yield goal.text, steps


def _merit(route: Route) -> tuple[int, bool, bool, int]:
    is_confirmed = any(use.is_confirmed for use in route.uses)
    return -route.tasks, not is_confirmed, bool(route.workflow.open), len(route.lines)


PLANS = Learner(AUTHOR, consolidate, withdraws=True, form="workflow")
