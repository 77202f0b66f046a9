import json
from datetime import UTC, datetime

import pytest

from etude import Library, read_episodes
from etude.episodes.episode import Call, Episode, Turn

LOGIN = Call(name="log_in", arguments={"password": "swordfish"}, result="x" * 900)
REFUND = Episode(
    turns=(
        Turn(role="user", text="Refund [bold]order\x1b[2J 7"),
        Turn(role="assistant", calls=(LOGIN,)),
    ),
    success=True,
    scope={"user": "42"},
    started_at=datetime(2026, 1, 2, tzinfo=UTC),
)
HELLO = Episode(turns=(Turn(role="user", text="你好"), Turn(role="assistant", text="Hello")))


@pytest.fixture
def listed(cli):
    Library().learn([REFUND, HELLO])
    return lambda *options: json.loads(cli("episodes", "--json", *options).stdout)


def test_the_list_is_newest_first_and_shows_text_as_text(cli, listed):
    heading, first, second = cli("episodes").stdout.splitlines()
    assert heading.split() == ["id", "date", "outcome", "task"] and first.startswith(HELLO.id)
    assert second.split(None, 3)[1:] == ["2026-01-02", "success", "Refund [bold]order�[2J 7"]
    assert "The newest 1 of 2" in cli("episodes", "--limit", 1).stdout


@pytest.mark.parametrize(
    "options", ["--outcome success", "--tool log_*", "--task REFUND", "--scope user=42"]
)
def test_filters(listed, options):
    assert [row["task"] for row in listed(*options.split())] == [REFUND.task]


def test_show_takes_the_start_of_an_id_and_shortens_long_texts(cli, listed):
    id = listed()[1]["id"][:6]
    short, full = (cli("episodes", "show", id, *more).stdout for more in ([], ["--full"]))
    assert 'log_in {"password": "REDACTED_' in short and "500 more with --full" in short
    assert LOGIN.result in full and "swordfish" not in full
    assert json.loads(cli("episodes", "show", id, "--json").stdout)["scope"] == {"user": "42"}


@pytest.mark.slow
@pytest.mark.parametrize("outcome", ["failure", "unknown"])
def test_a_persons_outcome_survives_reading_the_log_again(cli, listed, outcome):
    assert cli("episodes", "outcome", listed()[1]["id"], outcome).returncode == 0
    Library().learn([REFUND])
    assert (listed()[1]["outcome"], listed()[1]["judged_by"]) == (outcome, "person")


@pytest.mark.slow
def test_an_export_reads_back_as_the_same_episodes(cli, listed):
    assert "Wrote 2 episodes" in cli("episodes", "export", "--to", "out").stdout
    assert {e.id for e in read_episodes("out")} == {row["id"] for row in listed()}
    assert Library().learn("out").episodes == {"known": 2}
    assert json.loads(cli("episodes", "export", HELLO.id).stdout)["trajectory_id"] == HELLO.id


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("show ffff", "no episode 'ffff'"),
        ("show %%%%", "no episode"),
        ("export --tool none", "No episode matches"),
        ("--library elsewhere", "no library at elsewhere"),
        ("--library elsewhere export", "options after `export`"),
    ],
)
def test_a_mistake_is_named(cli, listed, arguments, cause):
    done = cli("episodes", *arguments.split())
    assert done.returncode == 1 and cause in done.stderr
