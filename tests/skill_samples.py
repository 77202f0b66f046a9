"""Small skills, and the ways to put them into a library, for the tests of the store."""

import subprocess

from etude.lifecycle.admission import submit
from etude.skills.skill import Draft, Evidence, Skill, skill_markdown
from etude.workdir.working_copy import sync

STEPS = "\n\n".join(f"Step {number}." for number in range(9))


def git(folder, *arguments):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", "-C", folder, *who, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def commit_all(folder):
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "skills")


def rewrite(folder, old, new):
    main = folder / "SKILL.md"
    assert old.encode() in main.read_bytes()
    main.write_bytes(main.read_bytes().replace(old.encode(), new.encode()))


def markdown(name, body="Do it well."):
    return f"---\nname: {name}\ndescription: Refund an order.\n---\n\n{body}\n".encode()


def write_folder(folder, body="Do it well.", files=None):
    for path, content in ({"SKILL.md": markdown(folder.name, body)} | (files or {})).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    return folder


def draft(body="one", name="refund", lacks=None, support=20, scope=None, files=None):
    files = {"SKILL.md": skill_markdown(name, "Refund an order.", body)} | (files or {})
    evidence = Evidence(support=support, summary=f"right in {support} tasks", lacks=lacks)
    skill = Skill(name, "Refund an order.", "guide", files, "tutor", scope or {}, evidence=evidence)
    return Draft(skill, f"key of {name}", frozenset({"episode-1", "episode-2"}))


def learn(store, *drafts):
    """What became of each draft."""
    sync(store)
    with store.writing() as db:
        admissions = submit(db, drafts)
    sync(store)
    return [admission.change for admission in admissions]


def change(store, action, *arguments):
    sync(store)
    with store.writing() as db:
        result = action(db, *arguments)
    sync(store)
    return result


def synced(store):
    sync(store)
    return store


def look(store, query, *arguments):
    sync(store)
    with store.reading() as db:
        return query(db, *arguments)


def current(store, name="refund"):
    return synced(store).skills.find(name)


def edit(store, line=b"Ask first.\n", name="refund"):
    path = store.folder / "skills" / name / "SKILL.md"
    path.write_bytes(path.read_bytes() + line)


def files_of(folder):
    paths = (p for p in folder.rglob("*") if p.is_file() and not p.name.startswith(".etude"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def snapshot(store):
    """Equal only if no skill changed, and no file of the working copy was touched."""
    paths = (store.folder / "skills").glob("*/**/*")
    return synced(store).skills.revision(), {
        p: (p.stat().st_ino, p.stat().st_ctime_ns) for p in paths
    }
