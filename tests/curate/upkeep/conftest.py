import json
from pathlib import Path

import pytest
from recall.shelf import write_skill

import etude
from etude.settings import save_settings
from etude.workdir.records import current_records


class Curated:
    """A library in the current folder, and `etude curate` on it."""

    def __init__(self, cli):
        save_settings(Path(".etude"), embedder="")
        self.cli, self.library = cli, etude.Library()
        self.store = self.library._store

    def add(self, name, description, body, files=None, scope=None):
        self.library.add(write_skill(name, description, body, files), scope=scope)

    def __call__(self, *words, code=0):
        done = self.cli("curate", *words, "--json")
        assert done.returncode == code, done.stdout + done.stderr
        return json.loads(done.stdout)

    def steps(self, *words):
        return [(s["kind"], s["keeper"], sorted(s["retired"])) for s in self(*words)["steps"]]

    def tidy(self, *words):
        steps = self.steps(*words)
        self("apply", "--mine")
        return steps

    def active(self):
        return {skill.name: skill for skill in self.store.skills.load(state="active")}

    def text(self, name):
        return "\n".join(content.decode() for content in self.active()[name].files.values())

    def everything(self):
        """All that is in use, in the database and in the working copy."""
        paths = (path for path in Path(".etude/skills").rglob("*") if path.is_file())
        with self.store.reading() as db:
            return current_records(db), db.skills.load(), {p: p.read_bytes() for p in paths}


@pytest.fixture
def curate(cli):
    return Curated(cli)
