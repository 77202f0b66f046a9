"""The index of skills for a prompt, within a budget of tokens."""

import re
from collections.abc import Iterable

from etude.episodes.episode import Scope
from etude.recall.skills import SkillIndex
from etude.text.tokens import estimate_tokens

HEADING = "Skills. Before a task that one of them fits, read it with skill_view(name)."
DESCRIPTION_LENGTHS = (1024, 400, 200, 100)  # in characters: shorter ones no longer tell a use
MAX_RELEVANT = 10


def skill_index(index: SkillIndex, task: str, budget: int, scope: Scope, form: str = "") -> str:
    """Return an index of all the skills if they fit, and otherwise of those for the task.

    While all fit, the text is the same for every task, so that a cached prompt stays valid.
    """
    offered = (skill for skill in index.listing(scope) if form in ("", skill.form))
    skills = sorted(offered, key=lambda skill: skill.name)
    if not skills:
        return ""
    room = budget - estimate_tokens(HEADING)
    for length in DESCRIPTION_LENGTHS:
        lines = _fitting((entry(s.name, s.description, length) for s in skills), room)
        if len(lines) == len(skills):
            return "\n".join([HEADING, *lines])
    room -= estimate_tokens(f"\n{_rest(len(skills))}")
    if task.strip():
        relevant = index.search(task, MAX_RELEVANT, scope, form)
        for length in DESCRIPTION_LENGTHS:
            lines = _fitting((entry(m.name, m.description, length) for m in relevant), room)
            if len(lines) == len(relevant):
                break
    else:
        lines = _fitting((entry(s.name, s.description, length) for s in skills), room)
    if lines:
        return "\n".join([HEADING, *lines, _rest(len(skills) - len(lines))])
    return "".join(
        _fitting([f"Find skills with skill_search(query): {len(skills):,} in all."], budget)
    )


def entry(name: str, description: str, length: int = DESCRIPTION_LENGTHS[0]) -> str:
    """Return one line, so that no description can pass for another skill's entry."""
    text = " ".join(description.split())
    if len(text) > length:
        text = re.sub(r" [!-~]{0,20}$", "", text[:length]) + "…"
    return f"- {' '.join(name.split())}: {text}"


def _rest(count: int) -> str:
    return f"{count:,} more can be found with skill_search(query)."


def _fitting(lines: Iterable[str], room: int) -> list[str]:
    taken = []
    for line in lines:
        if (room := room - estimate_tokens(f"\n{line}")) < 0:
            break
        taken.append(line)
    return taken
