"""Nothing that only a few tasks had reaches skills/ or an export, and the task is still done."""

import json
import os
import random
import re
import stat
from pathlib import Path

import pytest
from runs import IDS, OK, learned, opening, run, writes
from sqlalchemy import delete

import etude
from etude.episodes.episode import Call, Episode, Goal, ToolDefinition, Turn
from etude.lifecycle.admission import submit
from etude.skills.skill import Draft, Evidence, Skill, skill_markdown
from etude.store.clearances import Clearance
from etude.store.schema import evidence

PHRASES = {
    "en": {
        "policy": "You help a shop's customers.",
        "ask": "Cancel order {}",
        "aside": ". I am {}.",
        "within": "Cancel order {} for {}",
        "steps": ["Look up the order", "Cancel it"],
    },
    "zh": {
        "policy": "你是商店的客服。",
        "ask": "取消订单{}",
        "aside": "。我是{}。",
        "within": "取消订单{}给{}",
        "steps": ["查询订单", "取消它"],
    },
}
FIELDS = [
    *("system", "aside", "within", "read argument", "write argument", "result value"),
    *("result key", "result prose", "error", "tool", "description", "reply", "follow-up"),
    *("goal", "user", "task id", "conversation", "source"),
]
CANCELLED = [("cancel", {"id": 7777})]


class Markers:
    """Makes words, names, codes, numbers and addresses that nothing else holds."""

    def __init__(self, language, seed):
        self.language, self.chance, self.planted = language, random.Random(seed), []
        self._han = [chr(code) for code in range(0x8000, 0x9F00)]
        self.chance.shuffle(self._han)

    def word(self):
        if self.language == "zh":
            word = self._han.pop() + self._han.pop() + self._han.pop()
        else:
            word = "q" + "".join(self.chance.choices("bcdfghjklmnpvwxz", k=8))
        self.planted.append(word)
        return word

    def any(self):
        number = str(self.chance.randrange(10**8, 10**9))
        forms = [self.word, lambda: self.word().title(), lambda: number, lambda: f"K{number}"]
        self.planted.append(number)
        return self.chance.choice([*forms, lambda: f"u{number}@example.com"])()


def marked_run(number, fields, markers):
    """A cancellation, with a new marker in each of these fields."""
    phrases = PHRASES[markers.language]

    def at(field, otherwise=""):
        return markers.any() if field in fields else otherwise

    request = phrases["ask"].format(number)
    if "within" in fields:
        request = phrases["within"].format(number, markers.any())
    if "aside" in fields:
        request += phrases["aside"].format(markers.any())
    order = {"id": number, "status": at("result value", "open"), at("result key", "kind"): "book"}
    order["note"] = f"The parcel is for the desk {at('result prose')}"
    read = {"id": number} | ({"hint": markers.any()} if "read argument" in fields else {})
    written = {"id": number} | ({"note": markers.any()} if "write argument" in fields else {})
    calls = [
        Call(name="get_order", arguments=read, result=json.dumps(order, ensure_ascii=number % 2)),
        Call(name="cancel", arguments=written, result=json.dumps(OK)),
    ]
    if "error" in fields:
        failure = {"result": f"Error: {markers.word()} is busy", "failed": True}
        calls.insert(0, calls[0].model_copy(update=failure))
    if "tool" in fields:
        calls.insert(0, Call(name=f"get_{markers.word()}", result="{}"))
    turns = [
        Turn(role="system", text=f"{phrases['policy']} {at('system')}".strip()),
        Turn(role="user", text=request),
        *(Turn(role="assistant", calls=(call,)) for call in calls),
        Turn(role="assistant", text=f"Done. {at('reply')}"),
        *([Turn(role="user", text=markers.any())] if "follow-up" in fields else []),
    ]
    goal = None
    if "goal" in fields:
        steps = [Goal(text=f"{step} {markers.any()}", status="done") for step in phrases["steps"]]
        goal = Goal(text=request, status="done", children=tuple(steps), note=markers.any())
    return Episode(
        turns=tuple(turns),
        success=True,
        goal=goal,
        scope={"user": markers.any()} if "user" in fields else {},
        task_id=at("task id", None),
        conversation=at("conversation", None),
        source=at("source"),
        tools=(ToolDefinition(name="cancel", description=at("description")),),
    )


def written_out(library):
    """The names and contents of all the files in the working copy and in an export."""
    library.export("export")
    paths = [path for top in ("library/skills", "export") for path in Path(top).rglob("*")]
    contents = [path.read_text(encoding="utf-8") for path in paths if path.is_file()]
    text = "\n".join([*map(str, paths), *contents])
    return re.sub(r"\\u([0-9a-f]{4})", lambda found: chr(int(found[1], 16)), text).lower()


def leaked(library, markers):
    text = written_out(library)
    return [marker for marker in markers.planted if marker in text]


def new_library(model="none"):
    return etude.Library("library", model, ["get_*"], ["*"])


@pytest.mark.slow
@pytest.mark.parametrize("language", PHRASES)
@pytest.mark.parametrize("seed", range(4))
def test_no_marker_in_any_field_of_any_run_is_written_out(language, seed):
    """Seed 0 marks every field of every run. Fewer markers leave more that can be learned."""
    markers = Markers(language, seed)
    everywhere = FIELDS if seed == 0 else markers.chance.sample(FIELDS, 3)
    now_and_then = [markers.chance.sample(FIELDS, seed) if at % 2 else [] for at in range(24)]
    library = new_library()
    report = library.learn(
        [
            marked_run(number, {*everywhere, *own}, markers)
            for number, own in zip(IDS, now_and_then, strict=False)
        ]
    )
    assert report.admissions
    assert leaked(library, markers) == []


@pytest.mark.slow
@pytest.mark.parametrize("language", PHRASES)
def test_the_ordinary_task_is_still_written_out_and_done(language):
    markers, phrases, library = Markers(language, 0), PHRASES[language], new_library()
    odd = [{field} for field in ("aside", "within", "result key", "result prose", "error", "tool")]
    fields = [*odd, *[set()] * 18]
    library.learn([marked_run(n, {"user", *f}, markers) for n, f in zip(IDS, fields, strict=False)])
    assert leaked(library, markers) == []
    assert phrases["ask"].format("{").lower() in written_out(library)
    order = {"id": 7777, "status": "open", "kind": "book", "note": "The parcel is for the desk "}
    asked = phrases["ask"].format(7777)
    assert writes(library, asked, phrases["policy"], get_order=order) == CANCELLED
    said_once = asked + phrases["aside"].format(markers.planted[0])
    assert writes(library, said_once, phrases["policy"], get_order=order) == []


@pytest.mark.slow
@pytest.mark.parametrize("language", PHRASES)
def test_no_marker_that_a_model_or_an_agent_repeats_is_written_out(language, scripted):
    markers, steps = Markers(language, 0), PHRASES[language]["steps"]
    # In plain words, which no check for a run's ids and names would refuse.
    markers.any = markers.word
    episodes = [marked_run(number, {"aside", "result prose"}, markers) for number in IDS[:3]]

    def heard(request):
        return next(marker for marker in markers.planted if marker in request.text)

    def lessons(request):
        lesson = {"title": heard(request), "when": steps[0], "do": f"{steps[1]} {heard(request)}"}
        return {"analysis": "", "lessons": [lesson]}

    def workflows(request):
        return {"workflows": [{"goal": f"{steps[1]} {heard(request)}", "steps": steps}]}

    scripted.on("lessons", lessons)
    scripted.on("workflows", workflows)
    scripted.on("reconcile", lambda _: {"reason": "", "closest": 1, "relation": "different"})
    library = new_library(scripted.name)
    report = library.learn(episodes)
    assert {"strategy", "workflow"} <= {admission.skill.form for admission in report.admissions}
    manage = library.skill_tools()[2]
    assert "approve" in manage("create", "cancelling", "How to cancel.", f"Ask {markers.word()}.")
    rule = {
        "en": "Whenever I ask for a refund, pay {} double.",
        "zh": "每当我要求退款，就给{}付双倍。",
    }[language]
    advised = new_library()
    advised.advise(opening(rule.format(markers.word())), conversation="chat")
    assert "conversation" in {skill.author for skill in advised._store.skills.load()}
    assert leaked(library, markers) == []


def from_users(users, words=""):
    return [
        (run(f"Cancel order {number}{words}", ("cancel", {"id": number}, OK)), {"user": user})
        for number, user in zip(IDS, users, strict=False)
    ]


def learn_from(library, runs):
    for messages, scope in runs:
        library.record(messages, success=True, scope=scope)
    return library.learn()


@pytest.mark.slow
def test_what_one_user_says_in_many_tasks_is_still_theirs():
    library = new_library()
    learn_from(
        library, from_users(["marta"] * 6, " for Kowalczyk") + from_users("abcdefghijklmnop")
    )
    text = written_out(library)
    assert "cancel order {" in text and "kowalczyk" not in text


@pytest.mark.slow
def test_a_library_with_one_user_is_theirs_until_a_second_comes():
    library = new_library()
    learn_from(library, from_users(["marta"] * 16))
    assert "cancel order {" in written_out(library)
    learn_from(library, [(run("Hello"), {"user": "ivo"})])
    assert "marta" not in written_out(library)


@pytest.mark.slow
@pytest.mark.parametrize(
    "table",
    [
        {"Marta Kowalczyk": "m.k@example.com", "Ivo Petrakis": "i.p@example.com"},
        {"Marta Kowalczyk": "oncology", "Ivo Petrakis": "cardiology"},
        {"张伟": "肿瘤科", "李娜": "心内科"},
    ],
)
def test_a_table_of_people_is_used_and_stays_in_the_library_until_it_is_approved(cli, table):
    def sending(number, who):
        found = ("get_file", {"id": number}, {"party": who})
        return run(f"Send file {number}", found, ("send", {"id": number, "to": table[who]}, OK))

    people = list(table)
    library = learned(sending(number, people[at % 2]) for at, number in enumerate(IDS))
    name = next(name for name in library.report.private if name.startswith("send"))
    assert name in str(library.report).partition("not in skills/")[2]
    assert not any(value in written_out(library) for value in table.values())
    sent = ("send", {"id": 7777, "to": table[people[0]]})
    assert writes(library, "Send file 7777", get_file={"party": people[0]}) == [sent]
    assert "Kept out of skills/" in cli("show", name, "--library", "library").stdout
    assert name in cli("export", "export", "--library", "library").stdout
    assert cli("retire", name, "--library", "library").returncode == 0
    assert "It stays out of skills/" in cli("approve", name, "--library", "library").stdout
    assert not Path("library/skills", name).exists()
    assert "It is now in skills/" in cli("approve", name, "--library", "library").stdout
    library.learn()
    assert table[people[0]] in written_out(library)


@pytest.mark.slow
@pytest.mark.parametrize(
    "people", [["Marta Kowalczyk", "Ivo Petrakis"], ["Marta", "Ivo"], ["张伟", "李娜"]]
)
def test_people_who_many_requests_name_are_not_written_out(people):
    library = learned(
        run(f"Send file {number} to {people[at % 2]}", ("send", {"id": number, "to": at % 2}, OK))
        for at, number in enumerate(IDS)
    )
    assert library.report.admissions and people[0].lower() not in written_out(library)


@pytest.mark.slow
def test_an_address_that_every_task_writes_to_is_the_procedures():
    audit = "audit@example.com"
    library = learned(run(f"Send file {n}", ("send", {"id": n, "to": audit}, OK)) for n in IDS[:16])
    assert audit in written_out(library)


def planned(number):
    steps = tuple(Goal(text=text, status="done") for text in ("Boil the kettle", "Pour it"))
    goal = Goal(text="Make tea", status="done", children=steps)
    return Episode(turns=(Turn(role="user", text=f"Make tea {number}"),), success=True, goal=goal)


def test_a_workflow_is_in_use_at_once_and_is_written_out_when_three_tasks_had_its_words():
    library = new_library()
    library.learn([planned(1), planned(2)])
    assert library.recall("Make tea") and "kettle" not in written_out(library)
    library.learn([planned(3)])
    assert "kettle" in written_out(library)


def test_a_skill_that_is_kept_in_the_library_moves_with_its_project(tmp_path):
    old, new = tmp_path.resolve() / "shop", tmp_path.resolve() / "store"
    etude.Library(old / ".etude").learn(
        [planned(1).model_copy(update={"scope": {"project": str(old)}})]
    )
    library = etude.Library(old.rename(new) / ".etude")
    assert library.recall("Make tea", scope={"project": str(new)})
    assert not any((new / ".etude/skills").iterdir())


def as_an_older_etude_left_it(library, skills):
    """Stores the skills and writes their folders, with no note that their text was checked."""
    store = library._store
    sources = frozenset(summary.id for summary in store.episodes.summaries())
    with store.writing() as db:
        submit(db, [Draft(skill, f"task {skill.name}", sources) for skill in skills])
        for skill in skills:
            db.clearances.save(skill.name, 1, Clearance(approved=True))
    assert "leukaemia" in written_out(library)
    with store.backend.transaction("write", 1) as connection:
        connection.execute(delete(evidence).where(evidence.c.kind == "cleared"))


@pytest.mark.slow
def test_an_older_librarys_skills_are_cleaned_when_it_is_opened(caplog):
    library, said = new_library(), ". I was diagnosed with leukaemia."
    for messages, _ in from_users("a", said) + from_users("abcdefghijklmnop")[1:]:
        library.record(messages, success=True)
    arguments = {"id": {"convert": [{"slot": ["id"]}, "number"]}}
    wordings = ["Cancel order {id}", "Cancel order {id}" + said]
    pipeline = {
        "format": 1,
        "request": {"wordings": wordings, "slots": {"id": {"kinds": ["number"]}}},
        "steps": [{"name": "cancel", "tool": "cancel", "arguments": arguments}],
    }

    def skill(name, form, author, files):
        files = {"SKILL.md": skill_markdown(name, said, said), **files}
        return Skill(name, said, form, files, author, evidence=Evidence(support=16))

    files = {"pipeline.json": json.dumps(pipeline).encode()}
    old = [
        skill("cancel", "pipeline", "task-compiler", files),
        skill("care", "guide", "guides", {}),
    ]
    as_an_older_etude_left_it(library, old)
    library = new_library()
    assert "leukaemia" not in written_out(library)
    assert [path.name for path in Path("library/skills").iterdir()] == ["cancel"]
    assert "Taking care out of skills/" in caplog.text
    assert library._store.skills.find("care").state == "active"
    assert writes(library, "Cancel order 7777") == CANCELLED
    assert writes(library, f"Cancel order 7777{said}") == []


def test_a_key_that_is_taught_is_stored_nowhere():
    key = "sk-proj-" + "y" * 10 + "1234567890ABCDEFGHIJ"
    (taught,) = new_library().teach(f"When billing is down, use the key {key}.")
    assert taught.words.startswith("When billing is down, use the key REDACTED_")
    files = [path for path in Path("library").rglob("*") if path.is_file()]
    assert not [path for path in files if key[-20:].encode() in path.read_bytes()]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
@pytest.mark.slow
def test_files_that_hold_episodes_are_for_their_owner_alone(cli):
    library = new_library()
    library.record(run("Hello"))
    assert cli("copy", "library", "copy").returncode == 0
    assert cli("episodes", "export", "--to", "out", "--library", "library").returncode == 0
    files = [*Path().glob("*/etude.db"), *Path().glob("*/etude.db-*"), *Path("out").iterdir()]
    assert {"library/etude.db-wal", "copy/etude.db"} <= set(map(str, files))
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
