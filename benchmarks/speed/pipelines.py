"""`next_calls` among 1,000 active pipelines, with no list of tools to narrow them.

The example shop's pipelines are learned, for whole tasks and for reading ahead. They are then
retold about 125 other subjects, and so are the teacher's conversations. All subjects share their
verbs, and every five share the tool that finds a customer.
"""

import json
import math
import random
import re
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import etude
from benchmarks.speed import ROOT, Figure, median_ms, timed
from benchmarks.worlds import harness
from benchmarks.worlds.shop import WORLD
from etude.dsl.terms import conjuncts, expr, joined
from etude.lifecycle.approval import approve, retire
from etude.skills.pipeline import FILE_NAME, dump_pipeline, parse_pipeline
from etude.store.versions import Head
from examples.recording import record

SIZE = 1_000
SUBJECTS = """
    booking invoice ticket claim loan lease permit voucher shipment pallet crate container flight
    cruise transfer deposit payout payslip expense receipt quote contract warranty repair rental
    visit lesson course exam seminar workshop concert banquet wedding tour cabin locker parking
    taxi ferry coach freight cargo sample specimen vaccine prescription referral scan implant
    licence passport visa badge keycard laptop monitor printer router server domain mailbox backup
    snapshot cluster volume certificate bundle upgrade renewal pledge grant bursary donation raffle
    auction bid tender mortgage pension annuity bond coupon rebate hamper bouquet cake platter
    uniform costume trophy plaque banner poster leaflet catalog magazine manuscript portrait frame
    carpet curtain mattress wardrobe boiler radiator turbine pump valve cable sensor drone tractor
    trailer scaffold ladder fence greenhouse seedling saddle kayak tent bicycle helmet piano
""".split()  # noqa: SIM905


def retold(text, number):
    subject = SUBJECTS[number]
    text = re.sub("[Oo]rder", subject, text)
    text = re.sub("cheapest|lowest-priced|Any news on", rf"\g<0> {subject}", text)
    text = text.replace("list_offers", f"list_{subject}_offers")
    return text.replace("find_customer", f"find_customer_{number // 5}")


def skill_about(skill, number):
    files = {path: retold(text.decode(), number).encode() for path, text in skill.files.items()}
    pipeline = parse_pipeline(files[FILE_NAME], skill.name)
    if not pipeline.request:  # With one subject, the learner had no need to tell them apart.
        named = expr("mentioned", SUBJECTS[number], expr("said"), 1)
        steps = tuple(
            step.model_copy(update={"when": joined("and", [*conjuncts(step.when), named])})
            for step in pipeline.steps
        )
        files[FILE_NAME] = dump_pipeline(pipeline.model_copy(update={"steps": steps}))
    return replace(skill, name=f"{skill.name}-{number}", files=files)


def library_in(folder, size):
    """With the number of subjects that it knows."""
    library = harness.learn(WORLD, harness.lessons(WORLD, 30, seed=0), folder)
    with library._store.writing() as db:
        learned = db.skills.load(state="active", form="pipeline")
        subjects = math.ceil(size / len(learned))
        if subjects > len(SUBJECTS):
            sys.exit(f"Only {len(learned)} pipelines were learned. Add to SUBJECTS in {__file__}.")
        for skill in learned:
            retire(db, skill.name)
            for copy in (skill_about(skill, number) for number in range(subjects)):
                db.versions.create_skill(
                    Head(copy.name, 1, "active", copy.author), copy, "learning"
                )
    return etude.Library(folder / "library"), subjects


def turns(subjects, count):
    """By kind: conversations that await the model."""
    chance, found = random.Random(0), defaultdict(list)
    greeting = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hello!"}]
    for task in harness.lessons(WORLD, count, seed=1):
        text = retold(json.dumps(record(task)["messages"]), chance.randrange(subjects))
        for at, message in enumerate(messages := json.loads(text)):
            if message["role"] == "assistant":
                found["first" if at == 1 else "later"].append(messages[:at])
                found["ahead"].append([*greeting, *messages[:at]])  # no whole task, so it is read
    others = json.loads((ROOT / "benchmarks" / "recall_queries.json").read_bytes())
    for text in [*others["unrelated"], *others["paraphrases"]]:
        found["other"].append([{"role": "user", "content": text}])
    return found


KINDS = {
    "first": "a task's first turn",
    "later": "its later turns",
    "ahead": "reading ahead in a chat",
    "other": "requests that match nothing",
}


def measure(quick):
    with tempfile.TemporaryDirectory() as scratch:
        library, subjects = library_in(Path(scratch), SIZE // 10 if quick else SIZE)
        hello = [{"role": "user", "content": "Hello"}]
        loading = timed(library.next_calls, hello)
        active = library._store.skills.load(state="active", form="pipeline")
        among = f"next_calls among {len(active):,} pipelines"
        for kind, conversations in turns(subjects, 4 if quick else 20).items():
            seconds, answered = [], 0
            for messages in conversations:
                started = time.perf_counter()
                answered += bool(library.next_calls(messages))
                seconds.append(time.perf_counter() - started)
            work = f"{among}: {KINDS[kind]} ({answered} of {len(seconds)} get calls)"
            yield Figure(f"next_calls_{kind}_ms", work, median_ms(seconds), "ms", at_most=5)
        yield Figure("pipelines_load_s", f"{among}: the first, which loads them", loading, "s")
        seconds = []
        for skill in active[:: len(active) // 5]:
            for decide in (retire, approve):
                with library._store.writing() as db:
                    decide(db, skill.name)
                seconds.append(timed(library.next_calls, hello))
        work = f"{among}: the first after one of them changes"
        yield Figure("pipelines_reload_ms", work, median_ms(seconds), "ms")
