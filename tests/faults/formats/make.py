"""Makes a small library in this Etude's format, with a row in every table, for later ones to open.

    PYTHONPATH=tests .ci/postgres .venv/bin/python -m faults.formats.make

Run it once for each new format, and never change an archive that has been released. All of it comes
from the example shop, its scripted teacher and a scripted model.
"""

import gc
import os
import re
import sqlite3
import subprocess
from contextlib import chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from zipfile import ZIP_DEFLATED, ZipFile

from engines import new_database
from scripted_model import ScriptedModel
from skill_samples import write_folder

import etude
from benchmarks.faults.machines import server_programs
from benchmarks.faults.places import Place, runs, write_guide
from benchmarks.faults.sample_logs import SESSIONS
from etude.learn.intake import LogReading
from etude.library.jobs.learning import LEARN, Learn
from etude.lifecycle.audit import record_agreement, record_turn
from etude.serialisation import packed
from etude.store.jobs import Job
from etude.store.schema import REVISION, metadata
from etude.store.uses import Use
from examples.recording import write_log

SETTINGS = """\
format = 2

# The example shop's tools.
read_only = ["get_*", "find_*", "list_*"]
may_write = ["cancel_order", "refund_item"]
redact = ['VOUCHER-\\d+']

[learning]
episodes = 2

[prices]
input = 3
output = 15

[limits.cancel_order]
per_hour = 100
"""
PROGRAM = b'''\
def order_total(order_id: int) -> float:
    """Add up the prices in an order."""
    return round(sum(item["price"] for item in get_order(order_id)["items"]), 2)
'''
MOVE = "Send all open orders for Mary Ann Haddad to 7 Quarry Road, Bath"


def main():
    server = os.environ["ETUDE_TEST_POSTGRES"]
    with TemporaryDirectory() as scratch, chdir(scratch), new_database(server, "") as url:
        place = Place(Path(scratch).resolve())
        place.folder.mkdir()
        (place.folder / "etude.toml").write_text(SETTINGS)
        for live in (learn, write_skills, decide, use, forget):
            live(place)
        place.do("copy", place.folder, url)
        dump = dumped(server, url)
        gc.collect()  # which closes the libraries
        strip(place.folder / "etude.db")
        pack(place.folder, dump, Path(__file__).with_name(f"{REVISION}.zip"))


def said(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


def learn(place):
    write_log(Path("runs.jsonl"), [*runs("cancel", 30), *runs("move", 30), *SESSIONS[:3]])
    place.open().learn("runs.jsonl")
    talk = said("I live in Bath. 我对花生过敏。My voucher is VOUCHER-4417.", "Noted.")
    place.open().record(talk, success=True, scope={"user": "ann"}, conversation="first")
    lesson = {"title": "Check first", "when": "an order is to change", "do": "Read its status."}
    steps = ["Read order {order_id} with get_order", "If it is pending, cancel order {order_id}"]
    workflow = {"goal": "Call off order {order_id}", "steps": steps}
    with ScriptedModel() as model:
        os.environ.update(model.environment)
        model.on("lessons", lambda _: {"analysis": "It read first.", "lessons": [lesson]})
        model.on("workflows", lambda _: {"workflows": [workflow]})
        model.on("reconcile", lambda _: {"reason": "Alike.", "closest": 1, "relation": "same"})
        model.on("judge", lambda _: {"reason": "The tests pass.", "verdict": "success"})
        model.on(
            "facts", lambda _: {"facts": [{"quote": "I live in Bath", "fact": "Ann is in Bath."}]}
        )
        print(etude.Library(place.folder, model.name).learn())
    assert not model.problems, model.problems


def write_skills(place):
    library = place.open()
    for body in ("Take returns for 14 days.", "Take returns for 30 days.", "Take no returns."):
        (script := write_guide(Path("returns"), body) / "label.sh").write_text("echo 退货\n")
        script.chmod(0o755)
        library.add("returns")
    library.add(write_folder(Path("order-total"), "Run it.", {"scripts/skill.py": PROGRAM}))
    for name in ("gifts", "gifts-again"):
        library.add(write_guide(Path(name), "Wrap each gift, and leave out the receipt."))
    library.teach("When a customer asks for a discount, if they are a member, give 10% off.")
    place.do("facts", "add", "The shop closes at five.")


def decide(place):
    place.do("rollback", "returns", 2)
    _, _, manage = place.open().skill_tools()
    manage("patch", "returns", content="60 days", old_text="30 days")
    place.do("facts", "correct", 2, "The shop closes at six.")
    place.do("curate")
    place.do("curate", "apply", "--mine")


def use(place):
    library, answers = place.open(), iter([True, False])
    place.stock_shop()
    done = library.solve("Cancel order 1042", place.tools(), key="done")
    library.feedback(done, adopted=True, note="Just right.")
    half = library.solve(MOVE, place.tools(), key="half", confirm=lambda _: next(answers))
    assert (done.status, half.status, len(place.writes())) == ("done", "handed_back", 2), half
    library.advise(said("Can I have a discount?"), conversation="waiting")
    library.evaluate("returns", lambda _, with_skill: with_skill, range(12))
    library.skill_index("a return")
    library.recall("a return")
    record_turn(library._store, "a task", 1, Use("cancel-order", 1, input_tokens=90))
    record_agreement(library._store, "a task", "cancel-order", "same")
    library._store.write_notes()


def forget(place):
    place.open().record(said("Please forget me.", "Goodbye."), scope={"user": "bob"})
    place.do("forget", "--user", "bob")
    library = place.open()
    library.learn("runs.jsonl")
    with library._store.writing() as db:  # as if `etude learn --queue` had been interrupted
        db.jobs.add([Job("a1", "a1", LEARN, packed(Learn, Learn(reading=LogReading())), {})])


def dumped(server, url):
    options = ["--inserts", "--no-owner", "--no-privileges", "--no-comments", url]
    text = subprocess.check_output([server_programs(server) / "pg_dump", *options], text=True)
    return re.sub(r"(?m)^\\(un)?restrict .*\n", "", text)  # which only psql understands


def strip(database):
    """Of the one path that it holds, as a copy is."""
    with closing(sqlite3.connect(database, isolation_level=None)) as db:
        db.executescript("DELETE FROM keys WHERE name = 'home'; VACUUM")
        empty = [t for t in metadata.tables if not db.execute(f"SELECT 1 FROM {t}").fetchone()]
    assert not empty, f"Nothing fills {empty}"


def pack(folder, dump, archive):
    files = [folder / name for name in (".gitignore", "etude.toml", "etude.db")]
    files += sorted(path for path in (folder / "skills").rglob("*") if path.is_file())
    contents = [dump.encode(), *(file.read_bytes() for file in files)]
    for path in (gettempdir(), Path(__file__).parents[3], Path.home()):
        assert not any(f"{path}/".encode() in content for content in contents), path
    with ZipFile(archive, "w", ZIP_DEFLATED, compresslevel=9) as zipped:
        zipped.writestr("postgresql.sql", dump)
        for file in files:
            zipped.write(file, Path("library", file.relative_to(folder)))


if __name__ == "__main__":
    main()
