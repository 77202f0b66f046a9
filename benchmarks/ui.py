"""How long each page of `etude ui` takes to open, in a large library.

The library is the demo shop's, grown with copies, made-up guides and made-up uses, so only times
are reported. They run to Chromium's load event or, with --http, to the last byte.
"""

import argparse
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import httpx2
from sqlalchemy import insert, select

from etude.browser.chromium import FLAGS, find_chromium
from etude.labs.experiments.run_log import RunLog, TrialEntry
from etude.lifecycle.outcomes import add_episodes
from etude.skills.skill import skill_markdown
from etude.store import schema
from etude.store.evaluations import StoredEvaluation
from etude.store.versions import Head
from etude.workdir.working_copy import sync
from examples.screenshot import busy_shop
from examples.stock import NAMES, PRODUCTS, STREETS

ROUNDS = 5
USES_A_SKILL = 10
YEAR = 365 * 86400
PAGES = [
    "/",
    "/?q=vintage+kettle",
    "/?q=Ärger+退款",
    "/?sort=effect&page=100",
    "/skills/change-address",
    "/skills/skill-1",
    "/skills/skill-50?version=2",
    "/skills/skill-1/edit",
    "/queue",
    "/episodes",
    "/episodes?q=refund",
    "/episodes?q=Ärger+退款",
    "/episodes/{episode}",
    "/savings",
    "/experiments",
]


def grow(store, size, episodes, chance):
    """A fifth are pipelines, a tenth candidates, and one in 50 has a proposed edit."""
    with store.reading() as db:
        pipeline = db.skills.find("refund-item")
        real = list(db.episodes.load(db._connection.scalars(select(schema.episodes.c.id)).all()))
    copies = (
        chance.choice(real).model_copy(update={"scope": {"n": str(n)}}) for n in range(episodes)
    )
    add_episodes(store, copies)
    with store.writing() as db:
        ids = db._connection.scalars(select(schema.episodes.c.id)).all()
        for number in range(size):
            skill = replace(pipeline, name=f"skill-{number}")
            if number % 5:
                words = chance.choices([*PRODUCTS, *STREETS, *NAMES], k=400)
                text = skill_markdown(skill.name, ", ".join(words[:15]), ".\n\n".join(words))
                about = {"description": ", ".join(words[:15]), "files": {"SKILL.md": text}}
                skill = replace(skill, form="guide", **about)
            state = "candidate" if number % 10 == 3 else "active"
            db.versions.create_skill(Head(skill.name, 1, state, skill.author), skill, "learning")
            if number % 50 == 0:
                files = {p: c.replace(b"billing", b"refunds") for p, c in skill.files.items()}
                proposed = db.versions.add(replace(skill, files=files), "proposal")
                db.versions.set_mark(skill.name, proposed.version, "proposed")
                tested = StoredEvaluation(time.time(), "undecided", 0.1, -0.1, 0.3, 20, 3, 1)
                db.evaluations.add(skill.name, 1, tested)
        use = db._connection.execute(select(schema.uses)).first()._asdict()
        start, count = time.time() - YEAR, USES_A_SKILL * size
        uses = [
            use
            | {"id": None, "skill": f"skill-{chance.randrange(size)}", "thread": str(number)}
            | {"episode": chance.choice(ids), "at": start + YEAR * number / count}
            | {"holdout": 0.1 * (number % 10 == 0), "withheld": number % 100 == 0}
            for number in range(count)
        ]
        db._connection.execute(insert(schema.uses), uses)
    sync(store)
    return ids[0]


def write_experiment(folder, chance):
    for arm in ("one", "two", "three"):
        (folder / "arms" / arm).mkdir(parents=True)
        ledger = RunLog(folder / "arms" / arm / "steps.jsonl")
        for _ in range(150):
            spent = {"calls": chance.randint(1, 9), "tokens": chance.randint(500, 9000)}
            ledger.enter(
                TrialEntry(request="", solved=chance.random() < 0.7, status="done", **spent)
            )


@contextmanager
def server(folder):
    command = [sys.executable, "-m", "etude", "ui", "--port", "0"]
    command += ["--library", folder / ".etude", "--experiment", folder / "experiment"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            greeting = process.stderr.readline()
            if not (address := re.search(r"http://[\d.]+:\d+", greeting)):
                sys.exit(greeting + process.stderr.read())
            yield address[0]
        finally:
            process.terminate()


def timed(open_page, url):
    started = time.perf_counter()
    if (status := open_page(url)) != 200:
        sys.exit(f"{url} answered {status}.")
    return round(time.perf_counter() - started, 3)


def measure(url, episode, in_chromium):
    with ExitStack() as stack:
        client = stack.enter_context(httpx2.Client(trust_env=False, timeout=120))
        if in_chromium:
            from playwright.sync_api import sync_playwright

            chromium = stack.enter_context(sync_playwright()).chromium
            tab = chromium.launch(executable_path=find_chromium(), args=FLAGS).new_page()
            tab.goto(f"{url}/static/icon.svg")  # A browser is running before a page is asked for

        def open_page(address):
            return tab.goto(address).status if in_chromium else client.get(address).status_code

        rounds = [
            {path: timed(open_page, url + path.format(episode=episode)) for path in PAGES}
            for _ in range(ROUNDS)
        ]
        page = client.get(f"{url}/skills/skill-3").text
        form = dict(re.findall(r'name="(\w+)" value="([^"]*)"', page)) | {"action": "approve"}
        approval = timed(
            lambda to: client.post(to, data=form, follow_redirects=True).status_code,
            f"{url}/skills/skill-3/decide",
        )
    return {
        "median_seconds": {p: statistics.median(one[p] for one in rounds) for p in PAGES},
        "slowest_seconds": max(seconds for one in rounds for seconds in one.values()),
        "approval_seconds": approval,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skills", type=int, default=10_000, help="at least 100")
    parser.add_argument("--episodes", type=int, default=50_000)
    parser.add_argument("--http", action="store_true", help="without a browser")
    arguments, chance = parser.parse_args(), random.Random(0)
    size = max(arguments.skills, 100)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        print(f"Making a library of {size:,} skills", file=sys.stderr)
        episode = grow(busy_shop(folder)._store, size, arguments.episodes, chance)
        write_experiment(folder / "experiment", chance)
        print("Opening its pages", file=sys.stderr)
        started = time.perf_counter()
        with server(folder) as url:
            start = {"start_seconds": round(time.perf_counter() - started, 1)}
            figures = measure(url, episode, in_chromium=not arguments.http)
    sizes = {"skills": size, "episodes": arguments.episodes, "uses": USES_A_SKILL * size}
    print(json.dumps(sizes | {"in_chromium": not arguments.http} | start | figures))


if __name__ == "__main__":
    main()
