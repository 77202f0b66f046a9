"""The episodes, and one of them."""

import json
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

from starlette.responses import Response

from etude.episodes.episode import OWN_CALL_PREFIX, Call, Episode, Goal
from etude.episodes.goals import goals_in
from etude.library.episodes import OUTCOMES, search_episodes, show_episode
from etude.library.paging import Pagination
from etude.serve.review.site import PageRequest, Site

ROWS = TURNS = 50
MAX_TEXT = 20_000  # characters of one text


@dataclass(frozen=True)
class ShownCall:
    call: Call
    arguments: dict[str, str]
    result: str
    by_etude: bool
    skill: str | None
    is_write: bool


def listing(site: Site, asked: PageRequest) -> Response:
    search, outcome = asked["q"].strip(), asked.choice("outcome", OUTCOMES)
    query = {"q": search, "outcome": outcome, "source": asked["source"], "used": asked["used"]}
    find = partial(search_episodes, site.opened, search, outcome, asked["source"], asked["used"])
    rows, paging = find(asked.number("page"), ROWS)
    if paging.is_past_the_end:
        rows, _ = find(paging.last, ROWS)
    return site.page("episodes.html", rows=rows, paging=paging, query=query)


def episode(site: Site, asked: PageRequest) -> Response:
    detail = show_episode(site.opened, asked["id"])
    found, uses = detail.episode, detail.uses
    makers = _makers(found) | {call: use.skill for use in uses for call in use.calls}
    paging = Pagination(len(found.turns), TURNS, asked.number("page"))

    def by_etude(call: Call) -> bool:
        return call.id.startswith(OWN_CALL_PREFIX) or call.id in makers

    def shown(call: Call) -> ShownCall:
        arguments = {key: json.dumps(v, ensure_ascii=False) for key, v in call.arguments.items()}
        is_write = bool(site.policy.read_only) and site.policy.is_write(call.name)
        result = _laid_out(call.result or "")
        return ShownCall(call, arguments, result, by_etude(call), makers.get(call.id), is_write)

    turns = [
        (number, turn, [shown(call) for call in turn.calls])
        for number, turn in list(enumerate(found.turns, 1))[paging.part]
    ]
    openings: defaultdict[int, list[Goal]] = defaultdict(list)
    for goal in _goals(found):
        if goal.turns and goal is not found.goal:
            openings[goal.turns[0] + 1].append(goal)
    return site.page(
        "episode.html",
        openings=openings,
        id=detail.id,
        episode=found,
        turns=turns,
        paging=paging,
        own_turns=sum(bool(t.calls) and all(map(by_etude, t.calls)) for t in found.turns),
        uses=uses,
        taught=detail.taught,
        longest=MAX_TEXT,
    )


def _goals(episode: Episode) -> list[Goal]:
    return list(goals_in(episode.goal)) if episode.goal else []


def _makers(episode: Episode) -> dict[str, str]:
    """Return, by a call's id, the skill that made it, as far as the tree of goals tells."""
    return {
        call.id: goal.skill
        for goal in _goals(episode)
        if goal.skill and goal.turns
        for turn in episode.turns[slice(*goal.turns)]
        for call in turn.calls
        if call.id.startswith(OWN_CALL_PREFIX)
    }


def _laid_out(result: str) -> str:
    """Return JSON indented if only its spaces change, so that 1.50 and long numbers stay."""
    if len(result) > MAX_TEXT or result[:1] not in ("{", "["):
        return result
    try:
        data = json.loads(result)
        indented = json.dumps(data, indent=2, ensure_ascii=False)
    except (ValueError, RecursionError):
        return result
    forms = (indented, json.dumps(data))
    return indented if any(_squeezed(form) == _squeezed(result) for form in forms) else result


def _squeezed(text: str) -> str:
    return "".join(text.split())
