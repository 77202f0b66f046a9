import json
from pathlib import Path

import pytest
from recall.shelf import CHINESE, ENGLISH, library_of, write_skill

GOOD = "Ship a release to production. Use when a version is tagged."
STEPS = """Check the build, read the changelog, compare the schema, warn the team, drain traffic,
copy the artifact, migrate the database, restart each worker, watch errors, announce the result."""


@pytest.fixture
def lint(cli):
    def run(*paths):
        findings = json.loads(cli("lint", *paths, "--json").stdout)["findings"]
        return [(Path(f["skill"]).name, f["rule"], f["message"]) for f in findings]

    return run


def test_sound_skills_pass(cli):
    library_of(ENGLISH | CHINESE)
    ran = cli("lint", "--strict")
    assert (ran.returncode, ran.stdout) == (0, "Checked 6 skills: nothing to correct.\n")


def test_errors_fail_and_warnings_fail_only_when_strict(cli):
    write_skill("pdf", "Helps with PDFs.")
    assert [cli("lint", "folders", *more).returncode for more in ([], ["--strict"])] == [0, 1]
    write_skill("Ship_It", GOOD)
    ran = cli("lint", "folders")
    assert ran.returncode == 1
    assert "such as ship-it" in ran.stdout
    assert ran.stdout.endswith("Checked 2 skills: 1 error and 1 warning.\n")
    assert not Path(".etude").exists()


@pytest.mark.parametrize(
    ("description", "body", "rule"),
    [
        ("A useful helper for various tasks.", "Go.", "vague"),
        ("Release Notes Builder", "Go.", "vague"),
        ("处理各种文件", "Go.", "vague"),
        (GOOD, "Step.\n" * 501, "long"),
        (GOOD, "步骤" * 4000, "long"),
        (GOOD * 20, "Go.", "standard"),
    ],
    ids=range(6),
)
def test_one_fault_gives_one_finding(lint, description, body, rule):
    folder = write_skill("release-notes-builder", description, body)
    assert [finding[1] for finding in lint(folder / "SKILL.md")] == [rule]


@pytest.mark.slow
def test_links_in_folders_and_in_a_library(lint):
    body = """[a](docs/a%20b.md#top) [b](docs/) [c](https://example.com/x) [d](#here) [e](url)
[f](../other/SKILL.md) `[g](code.md)` [h]({folder}/x.md)
![i](gone.png) [j](../nobody/SKILL.md) [k](../../far.md)

```
[l](fenced.md)
```"""
    files = {"docs/a b.md": "[m](../SKILL.md) [n][1]\n\n[1]: lost.md", "template.md": "[o](x.md)"}
    write_skill("ship", GOOD, body, files)
    write_skill("other", ENGLISH["merge-pdfs"])
    library_of({}).add("folders")
    assert lint() == lint("folders")
    assert [message for _, _, message in lint()] == [
        "SKILL.md:8 links to gone.png, which does not exist",
        "SKILL.md:8 links to ../nobody/SKILL.md, which does not exist",
        "SKILL.md:8 links to ../../far.md, which is outside the folder of skills",
        "docs/a b.md:1 links to lost.md, which does not exist",
    ]


def test_a_copy_is_a_duplicate_and_a_sibling_is_not(lint):
    write_skill("ship-aws", "Ship a release to AWS when it is tagged.", STEPS)
    write_skill("ship-azure", "Ship a release to Azure when it is tagged.", STEPS + " Bicep.")
    assert lint("folders") == []
    write_skill("ship-aws-v2", "Deploy the new version on AWS.", STEPS + " Celebrate.")
    ((name, rule, message),) = lint("folders")
    assert (name, rule) == ("ship-aws-v2", "duplicate")
    assert "ship-aws." in message


def test_skills_of_separate_scopes_are_not_duplicates(lint):
    library = library_of({})
    for name in ("one", "two"):
        library.add(write_skill(name, GOOD, STEPS), scope={"project": name})
    assert lint() == []
    assert [finding[1] for finding in lint("folders")] == ["duplicate"]


def test_an_unreadable_skill_is_reported_and_the_rest_are_checked(lint):
    library_of(ENGLISH)
    Path(".etude/skills/merge-pdfs/SKILL.md").write_text("---\nname: merge-pdfs\n")
    for findings in (lint(), lint(".etude/skills")):
        ((name, rule, message),) = findings
        assert (name, rule) == ("merge-pdfs", "unreadable")
        assert "never ends" in message


def test_a_wrong_path_is_refused(cli):
    assert "nowhere does not exist" in cli("lint", "nowhere").stderr
    assert "has no SKILL.md" in cli("lint", ".").stderr
