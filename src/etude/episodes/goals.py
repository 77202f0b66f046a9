"""Walking, drawing and cutting up an episode's tree of goals."""

from collections.abc import Iterator

from etude.episodes.episode import Episode, Goal, Turn

MARKS = {"done": "✓", "failed": "✗", "skipped": "·"}


def goals_in(goal: Goal) -> Iterator[Goal]:
    """Yield the goal and all below it, in pre-order."""
    yield goal
    for child in goal.children:
        yield from goals_in(child)


def is_leaf(goal: Goal) -> bool:
    """Return whether it was reached, if at all, by its own turns and not through a child."""
    return all(child.status != "done" for child in goal.children)


def successful_leaves(goal: Goal) -> list[Goal]:
    """Return the leaves by which a goal was reached, in order. Failed branches are pruned whole."""
    if goal.status != "done":
        return []
    if is_leaf(goal):
        return [goal]
    return [leaf for child in goal.children for leaf in successful_leaves(child)]


def subepisodes(episode: Episode) -> list[Episode]:
    """Return each successful leaf that has turns as an episode, even where the task failed.

    Where the task succeeded, its judge vouches for the leaves. Elsewhere only the agent does.
    """
    if episode.goal is None or not episode.goal.children:
        return []
    found = []
    for goal in goals_in(episode.goal):
        if goal is episode.goal or goal.status != "done" or not is_leaf(goal) or not goal.turns:
            continue
        request = Turn(role="user", text=goal.text)
        turns = [turn for turn in episode.turns[slice(*goal.turns)] if turn != request]
        changes = {
            "turns": (request, *turns),
            "goal": goal.model_copy(update={"children": (), "turns": None}),
            "success": True,
            "judged_by": episode.judged_by if episode.success else "model",
            "task_id": episode.task_id and f"{episode.task_id}: {goal.text}",
        }
        if turns:
            found.append(episode.model_copy(update=changes))
    return found


def texts_of(root: Goal) -> list[str]:
    """Return every text in a tree of goals, in pre-order."""
    return [text for goal in goals_in(root) for text in (goal.text, goal.note, *goal.milestones)]


def with_texts(goal: Goal, texts: Iterator[str]) -> Goal:
    """Return the same tree with other texts, given in the order of `texts_of`."""
    update = {
        "text": next(texts),
        "note": next(texts),
        "milestones": tuple(next(texts) for _ in goal.milestones),
        "children": tuple(with_texts(child, texts) for child in goal.children),
    }
    return goal.model_copy(update=update)


def draw_goal_tree(goal: Goal, limit: int | None = None) -> list[str]:
    """Return the tree as lines of text. Each of its texts is cut to `limit` characters."""

    def short(text: str) -> str:
        text = " ".join(text.split())
        return f"{text[:limit]}…" if limit and len(text) > limit else text

    ruled = ", by a model's ruling" if goal.paraphrased else ""
    skill = f"  [{goal.skill}{ruled}]" if goal.skill else ""
    lines = [f"{MARKS[goal.status]} {short(goal.text)}{skill}"]
    remarks = [f"milestone: {milestone}" for milestone in goal.milestones] + [goal.note]
    lines += [f"{'│' if goal.children else ' '} {short(text)}" for text in remarks if text]
    for number, child in enumerate(goal.children, 1):
        branch, trunk = ("└─ ", "   ") if number == len(goal.children) else ("├─ ", "│  ")
        first, *rest = draw_goal_tree(child, limit)
        lines += [branch + first, *(trunk + line for line in rest)]
    return lines
