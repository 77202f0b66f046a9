"""`etude edit`, and the warnings when a skill's texts drift apart."""

import json
import shutil
from pathlib import Path

import pytest
from reviewing import pay_back, paying_library
from skill_samples import current, rewrite, write_folder

import etude
from etude.episodes.episode import Call, Episode, Turn
from etude.lifecycle.outcomes import add_episodes

FOLDER = Path(".etude/skills/pay-back")
RAISE = ("edit", "pay-back", "price.at_most=150", "price.at_least=150.01")


@pytest.fixture
def library():
    library = paying_library()
    Path(".etude/etude.toml").write_text('format = 2\nread_only = ["get_*"]\n')
    return library


def replace_in(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def drift(cli, name="pay-back"):
    return json.loads(cli("show", name, "--json").stdout)["drift"]


def test_a_change_is_shown_and_saved_only_when_asked(library, cli):
    assert "The price counts as low up to: 95.38" in cli("edit", "pay-back").stdout
    shown = cli(*RAISE, "--dry-run").stdout
    for fact in ("+ • If the price from get_item is 150 or less", "after:    pay(item='140'"):
        assert fact in shown
    assert "Add --yes" in cli(*RAISE).stderr
    assert current(library._store, "pay-back").version == 1
    saved = json.loads(cli(*RAISE, "--yes", "--json").stdout)
    assert (saved["saved"], saved["version"], len(saved["episodes"])) == (True, 2, 2)
    assert "would differ in 2" in cli("diff", "pay-back").stdout
    assert pay_back(library, 123)[1] == ["pay 123"] and drift(cli) == []
    assert "changes nothing" in cli(*RAISE).stdout


@pytest.mark.parametrize(
    ("given", "cause"),
    [("price.atmost=1", "Did you mean price.at_most?"), ("price.at_most", "has no value")],
)
def test_a_mistyped_field_is_explained(library, cli, given, cause):
    assert cause in cli("edit", "pay-back", given).stderr


def test_an_edited_copy_is_tried_before_it_goes_live(library, cli):
    shutil.copytree(FOLDER, "copy")
    replace_in(Path("copy/pipeline.json"), "billing", "legal")
    assert "would differ in 3" in cli("edit", "pay-back", "--from", "copy", "--dry-run").stdout
    cli("edit", "pay-back", "--from", "copy", "--yes")
    assert '"legal"' in (FOLDER / "SKILL.md").read_text()


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        (
            "SKILL.md",
            "is 95.38 or less:",
            "is 150 or less:",
            "says “If the price from get_item is 150",
        ),
        ("pipeline.json", "billing", "legal", 'pipeline.json has “team = "legal"”'),
        (
            "SKILL.md",
            "- Otherwise:",
            "- Phone the owner.\n- Otherwise:",
            "pipeline.json does not do",
        ),
        ("SKILL.md", '    - `team` = "billing"\n', "", "which SKILL.md does not say"),
    ],
)
def test_drift_in_the_working_copy_is_noticed_and_mended(
    library, cli, caplog, file, old, new, cause
):
    rewrite(FOLDER, "## Requests", "Ann looks after this.\n\n## Requests")
    assert drift(cli) == []
    replace_in(FOLDER / file, old, new)
    assert cause in cli("lint").stdout and cause in caplog.text and cause in drift(cli)[0]
    cli("edit", "pay-back", "--retell", "--yes")
    assert drift(cli) == [] and "Ann looks after this." in (FOLDER / "SKILL.md").read_text()


def test_in_a_persons_own_words_the_numbers_are_checked(library, cli):
    write_folder(FOLDER, "1. Pay up to $95.38, within 2 days.")
    assert drift(cli) == []
    write_folder(FOLDER, "最多退150元。")
    assert drift(cli) == ["SKILL.md says 150, but pipeline.json goes by 95.38 and 111.6"]


def test_a_strategys_action_cannot_leave_its_words_unnoticed(cli):
    name = etude.Library(model="none").teach("When a parcel is late, give 10% off.")[0].name
    file = Path(".etude/skills", name, "strategy.json")
    assert drift(cli, name) == []
    file.write_text(json.dumps(json.loads(file.read_text()) | {"do": "give 25% off"}))
    assert "its `do` says “25”, but a prompt gets its `words`, which do not" in drift(cli, name)
    cli("edit", name, "words=When a parcel is late, give 25% off.", "--retell", "--yes")
    assert drift(cli, name) == [] and "10%" not in file.with_name("SKILL.md").read_text()
    cli("edit", name, "do=give 30% off", "words=When a parcel is late, give 30% off.", "--yes")
    assert drift(cli, name) == [] and "25%" not in file.with_name("SKILL.md").read_text()


def test_a_step_in_mid_task_is_replayed_too(cli):
    ask = {"name": "ask", "tool": "escalate", "when": {"just_after": ["get_item"]}}
    steps = {
        "format": 2,
        "setting": {"clauses": ["the lamp is broken"]},
        "steps": [ask | {"arguments": {"team": "a"}}],
    }
    files = {"pipeline.json": json.dumps(steps).encode()}
    paying_library().add(write_folder(Path("in", "step"), files=files))
    Path(".etude/etude.toml").write_text('format = 2\nread_only = ["get_*"]\n')
    asked = Turn(role="user", text="The lamp is broken")
    read = Turn(role="assistant", calls=(Call(name="get_item", result="{}"),))
    done = Turn(role="assistant", text="Done.")
    add_episodes(etude.Library()._store, [Episode(turns=(asked, read, done), success=True)])
    shown = cli("edit", "step", "ask.team=b", "--dry-run").stdout
    assert "before:   escalate(team='a')\n    after:    escalate(team='b')" in shown
