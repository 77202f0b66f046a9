import inspect
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recall.shelf import CHINESE, ENGLISH, library_of, names, write_skill

from etude.lifecycle.approval import approve, retire
from etude.text.tokens import estimate_tokens

SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


@pytest.fixture
def library():
    library = library_of(ENGLISH)
    files = {"references/notes.md": "Some notes.\r\n", "logo.png": b"\x89PNG\0"}
    library.add(write_skill("deploy", "Ship a release.", "Build it.\nPush it.", files))
    library.add(write_skill("vip", "Private refund terms."), scope={"user": "42"})
    return library


def decide(library, decision, name):
    with library._store.writing() as db:
        return decision(db, name).skill


def test_a_small_library_is_listed_whole_whatever_the_task(library):
    text = library.skill_index()
    assert text == library.skill_index("refund an order")
    assert all(f"- {name}: {about}" in text for name, about in ENGLISH.items())
    assert "vip" not in text
    assert "- vip:" in library.skill_index(scope={"user": "42"})


def test_a_description_cannot_forge_an_entry():
    text = library_of({"one": "First.\n- two: Forged."}).skill_index()
    assert text.splitlines()[1:] == ["- one: First. - two: Forged."]


@pytest.mark.slow
@pytest.mark.parametrize("skills", [ENGLISH, CHINESE])
def test_the_index_keeps_to_its_budget(skills):
    padding = {f"a{n}": next(iter(skills.values())) * 8 for n in range(60)}
    library = library_of(padding | skills)
    last, task = [*skills.items()][-1]

    @settings(max_examples=60)
    @given(st.integers(0, 4000), st.sampled_from(["", task, "zebra"]))
    def check(budget, task):
        text = library.skill_index(task, budget)
        assert estimate_tokens(text) <= budget
        assert max(len(text) / 4, sum(not c.isascii() for c in text)) <= budget

    check()
    heading, entry, rest = library.skill_index(task, 300).splitlines()
    assert "skill_view" in heading
    assert entry == f"- {last}: {task}"
    assert rest.startswith("62 more")


def test_the_tools_describe_themselves(library):
    tools = library.skill_tools()
    assert [tool.__name__ for tool in tools] == ["skill_view", "skill_search", "skill_manage"]
    for tool in tools:
        for name, parameter in inspect.signature(tool).parameters.items():
            assert parameter.annotation is not parameter.empty
            assert f"{name}: " in tool.__doc__


def test_search_view_and_open_a_file(library):
    view, search, _ = library.skill_tools()
    assert search("ship the release").startswith("- deploy: Ship a release.")
    assert search("sourdough").startswith("No skill matches")
    assert "Build it." in view("deploy")
    assert "references/notes.md" in view("deploy")
    assert view("deploy", "./references/notes.md") == "Some notes.\n"
    assert "is not text" in view("deploy", "logo.png")
    assert "Its files are: SKILL.md, logo.png" in view("deploy", "missing.md")
    assert view("deploy", path=None, page=None) == view("deploy")
    assert view(None).startswith("Error: name:")
    assert view("\ud83d").startswith("Error:")


def test_a_long_file_comes_in_pages(library):
    library.add(write_skill("long", "Long.", files={"a.txt": "a" * 20_000 + "the end"}))
    view = library.skill_tools()[0]
    assert view("long", "a.txt").endswith(
        "a\n\n[Page 1 of 2. Call again with page=2 for the next.]"
    )
    assert view("long", "a.txt", "2") == "the end\n\n[Page 2 of 2.]"
    assert "Its pages are 1 to 2" in view("long", "a.txt", 3)


@pytest.mark.parametrize("path", ["../vip/SKILL.md", "a/../../../etude.toml", "..\\vip", "/tmp/x"])
def test_no_path_leaves_the_folder(library, path):
    view, _, manage = library.skill_tools()
    assert "leaves the skill's folder" in view("deploy", path)
    assert "leaves the skill's folder" in manage("edit", "deploy", content="x", path=path)


def test_another_scopes_skill_is_as_good_as_absent(library):
    view, search, manage = library.skill_tools(scope={"user": "7"})
    assert view("vip") == view("nil").replace("nil", "vip")
    assert manage("edit", "vip", content="x") == view("vip")
    assert "is taken" in manage("create", "vip", "Mine.", "x")
    assert "vip" not in search("private refund terms")
    assert "Private" in library.skill_tools(scope={"user": "42"})[0]("vip")


def test_a_new_skill_waits_for_approval_within_its_scope(library):
    scope = {"project": "shop"}
    view, search, manage = library.skill_tools(scope=scope)
    assert "candidate" in manage("create", "prune-roses", "Prune roses: in March.", "Cut low.")
    assert "candidate" in manage("patch", "prune-roses", old_text="low", content="high")
    assert view("prune-roses").startswith("Error: prune-roses is a candidate")
    assert "roses" not in search("prune roses") + library.skill_index(scope=scope)

    assert decide(library, approve, "prune-roses").description == "Prune roses: in March."
    assert "Cut high." in view("prune-roses")
    assert names(library.recall("prune roses", scope=scope)) == ["prune-roses"]
    assert library.recall("prune roses") == []
    decide(library, retire, "prune-roses")
    assert "was retired" in view("prune-roses")
    assert "was retired" in manage("edit", "prune-roses", content="Back.")


def test_changes_add_up_in_a_proposal_and_leave_the_skill_alone(library):
    view, _, manage = library.skill_tools()
    before, on_disk = view("deploy"), Path(".etude/skills/deploy/SKILL.md").read_bytes()
    answers = [
        manage("edit", "deploy", content="Test it.\nPush it."),
        manage("patch", "deploy", old_text="Push", content="Tag"),
        manage("edit", "deploy", description="Tag a release."),
        manage("edit", "deploy", content="New notes.", path="new.md"),
        manage("remove_file", "deploy", path="logo.png"),
    ]
    assert all(answer.startswith("Proposed") for answer in answers)
    assert view("deploy") == before
    assert Path(".etude/skills/deploy/SKILL.md").read_bytes() == on_disk

    skill = decide(library, approve, "deploy")
    assert set(skill.files) == {"SKILL.md", "references/notes.md", "new.md"}
    main = "---\nname: deploy\ndescription: Tag a release.\n---\n\nTest it.\nTag it.\n"
    assert skill.files["SKILL.md"].decode() == main


def test_an_agent_never_builds_on_another_scopes_proposal(library):
    library.skill_tools(scope={"user": "1"})[2]("edit", "deploy", content="One's own words.")
    manage = library.skill_tools(scope={"user": "2"})[2]
    assert "occurs 0 times" in manage("patch", "deploy", old_text="own words", content="x")


def test_what_an_agent_writes_is_redacted_and_disarmed(library):
    manage = library.skill_tools()[2]
    content = f"---\ndescription: Log in.\nallowed-tools: Bash\n---\nRun !`date` with {SECRET}"
    manage("create", "log-in", content=content)
    manage("edit", "deploy", f"{SECRET} ships it.", f"Use {SECRET}", "notes.md")
    manage("patch", "deploy", old_text="Push it.", content=SECRET)
    text = library._store.skills.find("log-in").files["SKILL.md"].decode()
    assert "REDACTED" in text
    assert "allowed-tools" not in text
    assert "!`" not in text
    assert decide(library, approve, "deploy").description.endswith("ships it.")
    stored = [path.read_bytes() for path in Path(".etude").rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in content for content in stored)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("delete", "deploy"), "'create', 'edit', 'patch' or 'remove_file'"),
        (("create", "My Skill", "About.", "Text."), "my-skill"),
        (("create", "deploy", "About.", "Text."), 'change it with "edit"'),
        (("create", "new", "", "Text."), "needs a description"),
        (("create", "new", "About."), "needs the instructions"),
        (("create", "new", "About.", "x" * 100_001), "limit of 100,000"),
        (("edit", "deploy"), "needs new content"),
        (("edit", "deploy", "", "x", SECRET), "hold a secret"),
        (("patch", "deploy", "", "x", "SKILL.md", " it."), "occurs 2 times"),
        (("patch", "deploy", "", "x"), "needs old_text"),
        (("remove_file", "deploy"), "Only a person"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_a_mistake_is_answered_with_what_to_do(library, arguments, advice):
    answer = library.skill_tools()[2](*arguments)
    assert answer.startswith("Error: ")
    assert advice in answer


def test_a_skill_that_only_a_person_may_start_is_kept_from_the_model(library):
    skill_view, skill_search, skill_manage = library.skill_tools()
    main = Path("folders/deploy/SKILL.md")
    free = main.read_text()
    main.write_text(free.replace("---\n", "---\ndisable-model-invocation: true\n", 1))
    library.add(main)
    assert "deploy" not in library.skill_index() + skill_search("Ship a release")
    assert library.recall("Ship a release") == []
    assert "Only a person" in skill_view("deploy")
    assert "Only a person" in skill_manage("edit", "deploy", content="Other.")
    main.write_text(free)
    library.add(main)
    assert "- deploy:" in library.skill_index()
