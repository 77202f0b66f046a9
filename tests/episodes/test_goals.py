import json

import pytest
from pydantic import ValidationError

import etude
from etude.curate.forget import select_user
from etude.episodes.atif_export import atif_from
from etude.episodes.episode import MAX_GOAL_DEPTH, Call, Episode, Goal, Turn
from etude.episodes.goals import draw_goal_tree, subepisodes

RUN = {
    "problem": "You are in a kitchen.\nmake tea.",
    "plans": [
        "make tea. at depth 1, success: False",
        "['get water', 'steep', 'serve'] at depth 2 and logic AND",
        "get water at depth 2, success: False",
        "['use tap', 'use well', 'use rain'] at depth 3 and logic OR",
        "use tap at depth 3, success: False",
        "use well at depth 3, success: True",
        "steep at depth 2, success: False",
        "['find leaves', 'pour'] at depth 3 and logic AND",
        "find leaves at depth 3, success: True",
        "pour at depth 3, success: False",
    ],
    "trace": " think: The well is near.\nOK.\n> go to well\nYou are there.\n> draw\nWater.\n>\n\n",
    "reward": 0,
}


def read(tmp_path, content):
    (tmp_path / "log.json").write_text(json.dumps(content))
    return etude.read_episodes(tmp_path / "log.json")


@pytest.mark.parametrize("content", [RUN, [RUN], {"group": {"a": RUN}, "overall": {"rate": 0}}])
def test_a_log_of_plans_gives_a_tree(tmp_path, content):
    (episode,) = read(tmp_path, content)
    assert (episode.task, episode.success) == ("make tea.", False)
    assert draw_goal_tree(episode.goal) == [
        "✗ make tea.",
        "├─ ✓ get water",
        "│  ├─ ✗ use tap",
        "│  ├─ ✓ use well",
        "│  └─ · use rain",
        "├─ ✗ steep",
        "│  ├─ ✓ find leaves",
        "│  └─ ✗ pour",
        "└─ · serve",
    ]


def test_successful_leaves_are_episodes_of_their_own(tmp_path):
    (episode,) = read(tmp_path, {**RUN, "scope": {"user": "7"}})
    (leaf,) = subepisodes(episode)
    assert (leaf.task, leaf.success, leaf.judged_by) == ("use well", True, "model")
    assert [(call.name, call.result) for call in leaf.calls] == [
        ("go", "You are there."),
        ("draw", "Water."),
    ]
    assert leaf.scope == {"user": "7"}
    vouched = episode.model_copy(update={"success": True, "judged_by": "check"})
    assert subepisodes(vouched)[0].judged_by == "check"
    alone = Goal(text="make tea", status="done", turns=(0, 3))
    assert subepisodes(episode.model_copy(update={"goal": alone})) == []


@pytest.mark.parametrize(
    ("plans", "cause"),
    [
        (["make tea"], "gives no depth and outcome"),
        (["a at depth 1, success: True", "b at depth 1, success: True"], "a step of no goal"),
        (["a at depth 1, success: False", "[oops at depth 2 and logic AND"], "steps"),
        (
            [
                line
                for n in range(1, 30)
                for line in (
                    f"a at depth {n}, success: False",
                    f"['a'] at depth {n + 1} and logic OR",
                )
            ],
            "levels deep",
        ),
    ],
)
def test_a_bad_run_is_named_and_the_others_are_read(tmp_path, plans, cause):
    with pytest.warns(UserWarning, match=f"bad: .*{cause}"):
        assert len(read(tmp_path, {"good": RUN, "bad": {**RUN, "plans": plans}})) == 1


def test_a_tree_has_a_depth_limit():
    goal = Goal(text="g", status="done")
    for _ in range(MAX_GOAL_DEPTH - 1):
        goal = Goal(text="g", status="done", children=(goal,))
    with pytest.raises(ValidationError, match="levels deep"):
        Goal(text="g", status="done", children=(goal,))


def test_a_tree_is_redacted_stored_searched_for_a_user_and_exported(tmp_path):
    secret = "ghp_" + "a1B2c3" * 6
    leaf = Goal(text="ask cust_99812", milestones=(secret,), status="failed", note=f"bad {secret}")
    root = Goal(text="log in", status="done", children=(leaf,), turns=(1, 2), skill="log-in")
    turns = Turn(role="user", text="log in"), Turn(role="assistant", calls=(Call(name="go"),))
    library = etude.Library(tmp_path / "library")
    library.learn([Episode(turns=turns, goal=root, success=True, judged_by="check")])
    with library._store.reading() as db:
        (stored,) = db.episodes.load([db.episodes.summaries()[0].id])
    (marker,) = stored.goal.children[0].milestones
    assert marker.startswith("REDACTED_")
    assert stored.goal.model_dump_json() == root.model_dump_json().replace(secret, marker)
    assert list(select_user(library._store, "cust_99812").episodes) == [stored.id]
    (back,) = read(tmp_path, atif_from(stored))
    assert (back.goal, back.judged_by) == (stored.goal, "check")
