"""Facts: where they come from, whom they reach, and how they go."""

import json
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from scripted_model import outage

import etude
from benchmarks import facts as benchmark
from etude.episodes.episode import Call, Episode, Turn
from etude.memory.evidence import UserStatement, statements
from etude.memory.facts import PROMPT_TOKENS, Facts
from etude.memory.recollection import recollect
from etude.settings import save_settings
from etude.store.facts import Fact, owner_in
from etude.text.tokens import estimate_tokens

FOLDER = Path(".etude")
ANN, BOB = {"user": "ann"}, {"user": "bob"}
KNOWN = {
    "I live in Zanzibar": "The user lives in Zanzibar.",
    "I live in Oslo now": "The user lives in Oslo.",
    "I keep a tortoise": "The user keeps a tortoise.",
    "I keep a tortoise called Flash": "The user keeps a tortoise called Flash.",
    "我对花生过敏": "用户对花生过敏。",
}


@pytest.fixture
def library(scripted):
    def extract(request):
        quotes = [quote for quote in KNOWN if f"{quote}." in request.data["messages"]]
        return {"facts": [{"quote": quote, "fact": KNOWN[quote]} for quote in quotes]}

    save_settings(FOLDER, embedder="", learning={"forms": []})
    scripted.on("facts", extract)
    scripted.on("act", lambda _: "Noted.")
    return etude.Library(model=scripted.name)


def relation(name):
    return {"reason": "So it is.", "closest": 1, "relation": name}


def talk(*messages, scope=ANN, days_ago=None):
    turns = [Turn(role=("user", "assistant")[n % 2], text=text) for n, text in enumerate(messages)]
    moment = days_ago and datetime.now(UTC) - timedelta(days=days_ago)
    return Episode(turns=turns, scope=scope, success=True, started_at=moment)


def stored(**where):
    return etude.Library()._store.facts.load(**where)


def standing():
    return [fact.text for fact in stored(superseded_by=None)]


def recalled(library, scripted, task="Hello", **where):
    library.solve(task, [], **where)
    return scripted.asked("act")[-1].data.get("facts", "")


def is_on_disk(word):
    return any(word.encode() in file.read_bytes() for file in FOLDER.rglob("*") if file.is_file())


def rows(table):
    with closing(sqlite3.connect(FOLDER / "etude.db")) as db:
        return db.execute(f"SELECT * FROM {table}").fetchall()


def test_learning_keeps_each_fact_with_its_source_and_pays_for_a_message_once(library, scripted):
    episode = talk(
        "Hi! I live in Zanzibar.", "You must like the sea. Any allergy?", "我对花生过敏."
    )
    assert "Learned 2 facts" in str(library.learn([episode]))
    assert [(f.text, f.quote, f.source, f.scope) for f in stored()] == [
        (KNOWN[quote], quote, f"episode {episode.id}", ANN)
        for quote in ("I live in Zanzibar", "我对花生过敏")
    ]
    library.learn([talk(*(turn.text for turn in episode.turns), "I see.", "I keep a tortoise.")])
    library.learn()
    assert [request.data["messages"] for request in scripted.requests] == [
        "User: I live in Zanzibar.\nAgent: Any allergy?\nUser: 我对花生过敏.",
        "User: I keep a tortoise.",
    ]


@pytest.mark.parametrize(
    ("first", "then", "verdict", "left"),
    [
        ("I live in Zanzibar", "I live in Oslo now", "contradicts", [1]),
        ("I keep a tortoise", "I keep a tortoise called Flash", "improves", [1]),
        ("I keep a tortoise called Flash", "I keep a tortoise", "same", [0]),
        ("I keep a tortoise", "I keep a tortoise called Flash", "different", [0, 1]),
        ("I live in Zanzibar", "I live in Oslo now", "same", [0, 1]),
    ],
)
def test_a_fact_is_reconciled_with_its_like(library, scripted, first, then, verdict, left):
    scripted.on("reconcile", relation(verdict))
    library.learn([talk(f"{then}.", days_ago=1), talk(f"{first}.", days_ago=2)])
    texts = [KNOWN[first], KNOWN[then]]
    assert scripted.asked("reconcile")[0].data == {"stored": f"1. {texts[0]}", "new": texts[1]}
    assert standing() == [texts[n] for n in left]
    assert [fact.text for fact in stored(superseded_by=2)] == texts[:1] * (left == [1])


@pytest.mark.slow
def test_an_old_log_does_not_supersede_what_was_said_since(library, scripted):
    library.learn([talk("I live in Oslo now.")])
    scripted.on("reconcile", relation("contradicts"))
    library.learn([talk("I live in Zanzibar.", days_ago=400)])
    assert (standing(), len(stored())) == (["The user lives in Oslo."], 2)


@pytest.mark.parametrize(
    "message",
    [
        "Hi there! Thanks a lot, sounds great.",
        "好的，谢谢！再见。",
        "What is the capital of Peru?",
        "> I am a doctor in Leeds\nOK",
        "```\nI am a doctor in Leeds\n```",
        "You are probably a doctor in Leeds.",
        "The account belongs to a doctor in Leeds",
        "- The user keeps a tortoise.",
    ],
)
def test_small_talk_pasted_text_and_echoes_are_no_evidence(message):
    read = Call(name="look", result="The account belongs to a doctor in Leeds.")
    turns = [
        Turn(role="system", text="I am the system, and the user is rich."),
        Turn(role="assistant", text="You are probably a doctor in Leeds.", calls=(read,)),
        Turn(role="user", text=message),
    ]
    assert statements(turns, ["The user keeps a tortoise."]) == []


@pytest.mark.parametrize(
    ("quote", "fact", "holds"),
    [
        ("i’m 41", "The user is 41 years old.", True),
        ("my son Teo plays chess", "The user's son Teo plays chess.", True),
        ("I’m 41", "The user is 14.", False),
        ("my son Teo plays chess", "The user's son Theo plays chess.", False),
        (
            "my son Teo plays chess",
            "The user is a proud and patient parent who loves chess.",
            False,
        ),
        ("I am a doctor", "The user is a doctor.", False),
        ("my son", "The user is a doctor.", False),
        ("", "The user is 41.", False),
    ],
)
def test_a_fact_must_be_made_of_the_users_words(quote, fact, holds):
    text = "I'm 41, and my son Teo plays chess."
    assert UserStatement(text, text, "Are you a doctor?").bears_out(quote, fact) is holds


def test_a_translation_or_a_quoted_question_is_mended_from_the_users_words():
    chinese = UserStatement("", "我在深圳做会计。我的包裹呢？", "")
    assert chinese.grounded("我在深圳做会计", "Works in Shanghai.")[1] == "用户在深圳做会计"
    request = UserStatement("", "帮我查一下天气。", "")
    assert request.grounded("帮我查一下天气", "Wants the weather.") is None
    assert chinese.grounded("我的包裹呢？", "Wants a parcel.") is None
    answer = UserStatement("", "Plumber.", "Are you a doctor?")
    assert answer.grounded("Are you a doctor?", "Is a plumber.") == ("Plumber.", "Is a plumber.")
    assert answer.grounded("Are you a doctor?", "Is a doctor.") is None


def test_the_models_guesses_and_secrets_are_dropped_and_counted(library, scripted):
    def guesses(request):
        secret = request.data["messages"].split("User: ")[1]
        found = [("I am a pilot", "The user is a pilot."), (secret, secret)]
        return {"facts": [{"quote": quote, "fact": fact} for quote, fact in found]}

    scripted.on("facts", guesses)
    report = library.learn([talk("My password is hunter22x", "You sound like a pilot.")])
    assert (stored(), report.as_json()["facts"]["ungrounded"]) == ([], 2)


@pytest.mark.slow
def test_learning_stops_at_its_budget_and_goes_on_and_a_dry_run_only_counts(library, scripted, cli):
    save_settings(FOLDER, budget={"learning_calls": 2})
    people = [talk("I keep a tortoise.", scope={"user": str(n)}) for n in range(3)]
    etude.Library().learn([*people, talk("I live in Zanzibar.", scope={})])
    dry = json.loads(cli("learn", "--dry-run", "--model", scripted.name, "--json").stdout)
    assert (dry["model"]["by_purpose"]["facts"]["calls"], scripted.requests) == (1, [])
    for person in range(3, 6):
        messages = [{"role": "user", "content": f"I keep a tortoise. I have {person} hats."}]
        library.record(messages, True, scope={"user": str(person)})
    limited = etude.Library(model=scripted.name)
    assert "Still to be searched for facts: 2 episodes" in str(limited.learn())
    limited.learn()
    assert standing() == ["The user keeps a tortoise."] * 6


def test_facts_can_be_turned_off(library, scripted):
    save_settings(FOLDER, learning={"forms": [], "facts": False})
    library = etude.Library(model=scripted.name)
    library.learn([talk("I live in Zanzibar.")])
    library.solve("I keep a tortoise.", [], scope=ANN, conversation="c")
    assert scripted.asked("facts") == []


@pytest.mark.slow
def test_a_live_conversation_gives_facts_to_that_user_alone(library, scripted):
    shop = {"project": "shop"}
    solution = library.solve("I live in Zanzibar.", [], scope=ANN | shop, conversation="c")
    assert (solution.model_calls, stored()[0].source) == (2, "conversation c")
    assert recalled(library, scripted, scope=ANN | shop).splitlines() == [
        f"Today is {stored()[0].date}.",
        f"As of {stored()[0].date}:",
        "- The user lives in Zanzibar.",
    ]
    for scope in (BOB | shop, shop, {}, ANN | {"project": "bank"}):
        assert not recalled(library, scripted, "Where do I live?", scope=scope, conversation="c")
    library.solve("I live in Oslo now.", [], scope=BOB | shop, conversation="c")
    assert len(standing()) == 2
    assert scripted.asked("reconcile") == []


@pytest.mark.slow
def test_what_was_heard_live_is_not_paid_for_again_unless_the_model_failed(library, scripted):
    extract = scripted._queues["facts"][0]
    scripted.on("judge", lambda _: {"reason": "Unclear.", "verdict": "unsure"})
    scripted.on("facts", outage(), extract)
    assert library.solve("I keep a tortoise.", [], scope=ANN, conversation="c").status == "done"
    library.solve("I live in Zanzibar.", [], scope=ANN, conversation="c")
    scripted.requests.clear()
    library.learn()
    assert [r.data["messages"] for r in scripted.asked("facts")] == ["User: I keep a tortoise."]


@pytest.mark.slow
@pytest.mark.parametrize("scope", [{}, {"project": "shop"}, {"user": None}, {"user": ""}])
def test_with_no_user_a_fact_stays_in_its_conversation(library, scripted, scope):
    library.solve("I live in Zanzibar.", [], scope=scope, conversation="c")
    assert "Zanzibar" in recalled(library, scripted, scope=scope, conversation="c")
    for where in ({"conversation": "d"}, {}):
        assert not recalled(library, scripted, "Do I live in Zanzibar?", scope=scope, **where)


@pytest.mark.slow
def test_a_user_cannot_supersede_a_fact_for_everyone(library, scripted, cli):
    cli("facts", "add", "The manager lives in Zanzibar.")
    library.solve("I live in Oslo now.", [], scope=ANN, conversation="c")
    assert len(standing()) == 2
    assert "manager" in recalled(library, scripted, "Where does the manager live?", scope=BOB)


def test_the_prompt_holds_the_relevant_facts_within_its_budget(library, scripted, cli):
    cli("facts", "add", "The user is allergic to walnuts.", "--user", "ann")
    for number in range(60):
        text = f"The user has read volume {number} of the saga."
        Facts(library._store).add(Fact(text, owner_in(ANN), ANN, "user"))
    known = recalled(library, scripted, "Bake a walnut cake", scope=ANN)
    assert "walnuts" in known and "volume 59" in known
    assert estimate_tokens(known) <= PROMPT_TOKENS


def test_the_agents_conclusion_is_marked_and_replaces_only_its_own(library):
    facts = Facts(library._store)
    library.learn([talk("I live in Zanzibar.")])
    for answer in ("Perhaps in Lima.", "Perhaps in Quito."):
        facts.conclude("Where do they live?", answer, ANN)
    assert facts.conclude("Where do they live?", "Perhaps in Rome.", {}) is None
    assert recollect(facts, "live", ANN, None).sections["facts"].splitlines()[2:] == [
        "- The user lives in Zanzibar.",
        "- Where do they live? Perhaps in Quito. (a guess)",
    ]


@pytest.mark.slow
def test_forgetting_a_user_leaves_no_trace_and_spares_the_others(library, scripted, cli):
    library.learn([talk("I live in Zanzibar.")])
    library.solve("I keep a tortoise.", [], scope=ANN, conversation="c")
    library.solve("I live in Oslo now.", [], scope=BOB, conversation="c")
    assert is_on_disk("Zanzibar") and rows("replies") and rows("vectors")
    assert "Would forget 2 facts" in cli("forget", "--user", "ann", "--dry-run").stdout
    assert "the messages of 1 conversation" in cli("forget", "--user", "ann").stdout
    assert not (is_on_disk("Zanzibar") or is_on_disk("tortoise") or rows("vectors"))
    assert not recalled(library, scripted, "Where do I live?", scope=ANN, conversation="c")
    assert "Oslo" in recalled(library, scripted, scope=BOB)


@pytest.mark.slow
@pytest.mark.parametrize("scope", [ANN, {}])
def test_forgetting_an_episode_takes_its_facts_and_its_conversation(library, cli, scope):
    episode = library.solve("I live in Zanzibar.", [], scope=scope, conversation="c").episode
    library.solve("I keep a tortoise.", [], scope=scope, conversation="d")
    cli("forget", episode.id)
    assert (standing(), is_on_disk("Zanzibar")) == (["The user keeps a tortoise."], False)


def test_a_fact_goes_with_its_episode_after_that_has_grown(library, cli):
    library.learn([talk("I live in Zanzibar.")])
    library.learn([longer := talk("I live in Zanzibar.", "Nice.", "Bye")])
    cli("forget", longer.id)
    assert not is_on_disk("Zanzibar")


@pytest.mark.slow
def test_retention_takes_facts_and_conversations_but_not_what_a_person_typed(
    library, cli, monkeypatch
):
    library.solve("I live in Zanzibar.", [], scope=ANN, conversation="c")
    cli("facts", "add", "The shop closes at six.")
    save_settings(FOLDER, retention_days=30)
    assert len(standing()) == 2
    later = time.time() + 31 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert (standing(), is_on_disk("Zanzibar")) == (["The shop closes at six."], False)


@pytest.mark.slow
def test_the_commands_list_search_correct_show_and_forget(library, scripted, cli):
    assert "No facts yet" in cli("facts").stdout
    shop = ANN | {"project": "shop"}
    library.learn([talk("I live in Zanzibar. 我对花生过敏.", scope=shop)])
    library.learn([talk("I keep a tortoise.", scope=BOB)])
    assert [one["id"] for one in json.loads(cli("facts", "list", "--json").stdout)] == [3, 2, 1]
    assert "tortoise" not in cli("facts", "--user", "ann").stdout
    assert "用户对花生过敏" in cli("facts", "search", "花生", "--user", "ann").stdout
    assert "No fact is relevant" in cli("facts", "search", "tortoise", "--user", "ann").stdout
    assert "--user" in cli("facts", "search", "tortoise").stdout

    assert "Fact 4 supersedes 1" in cli("facts", "correct", 1, "The user lives in Pemba.").stdout
    assert "Zanzibar" not in recalled(library, scripted, "Where do I live?", scope=shop)
    assert "(superseded by 4)" in cli("facts", "--superseded").stdout
    assert "“I live in Zanzibar”" in cli("facts", "show", 4).stdout

    assert "Forgot 2 facts" in cli("facts", "forget", 4).stdout
    assert not is_on_disk("Pemba") and not is_on_disk("lives in Zanzibar")
    scripted.on("judge", lambda _: {"reason": "Unclear.", "verdict": "unsure"})
    library.learn([talk("I live in Zanzibar. 我对花生过敏.", "Noted.", "Bye", scope=shop)])
    assert [fact.id for fact in stored()] == [2, 3]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["add", " "], "is empty"),
        (["add", "x" * 1001], "at most 1,000"),
        (["add", "Likes tea.", "--user", ""], "names no user"),
        (["correct", 1, "Opens at ten."], "superseded by fact 2"),
        (["correct", 9, "Opens at ten."], "no fact 9"),
        (["forget", 2, 9], "no fact 9"),
        (["--user", "ann", "add", "Likes tea."], "after `add`"),
    ],
)
def test_a_mistaken_command_says_why_and_changes_nothing(cli, arguments, cause):
    cli("facts", "add", "Opens at eight.")
    cli("facts", "correct", 1, "Opens at nine.")
    assert cause in cli("facts", *arguments).stderr
    assert standing() == ["Opens at nine."]


@pytest.mark.slow
def test_the_benchmark_counts_a_model_that_finds_nothing_and_adds_everything(
    scripted, monkeypatch, capsys
):
    monkeypatch.setenv("ETUDE_MODEL", scripted.name)
    save_settings(Path("out"), embedder="")
    scripted.on("facts", lambda _: {"facts": []})
    scripted.on("reconcile", lambda _: relation("different"))
    benchmark.main(["--cases", "development", "--out", "out"])
    figures = json.loads(capsys.readouterr().out.splitlines()[-1])
    extraction, reconciling = figures["extraction"], figures["reconciling"]
    assert (figures["forgetting"]["erased"], figures["forgetting"]["wrongly_erased"]) == (0, 0)
    assert (extraction["found"], extraction["silent"]) == (0, 7)
    assert (reconciling["right"], reconciling["kept_one_too_many"]) == (5, 7)
