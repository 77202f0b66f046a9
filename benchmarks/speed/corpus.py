"""Any number of distinct skills, put together from the lines of the public ones, and requests.

Words then keep their real frequencies, on which the cost of keyword search depends.
"""

import hashlib
import json
import random
import re
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache as remembered
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import etude
from benchmarks.speed import ROOT, cache, say
from etude.recall.embedder import load_embedder
from etude.recall.skills import ActiveSkills
from etude.recall.terms import SCHEME
from etude.settings import DEFAULT_EMBEDDER
from etude.skills.skill import PERSON, Skill, skill_markdown
from etude.store.database import Store
from etude.store.schema import metadata
from etude.store.versions import Head

DATA = ROOT.parent / "shared" / "data" / "skills"
BODY_LINES = 20
QUERIES = {"short": "requests of a line", "long": "tasks of about 1,100 characters"}
CHUNK = 2_000  # vectors in one cached file


def read_lines(name):
    if not DATA.exists():
        sys.exit(f"This benchmark needs the public skills in {DATA}.")
    return [json.loads(line) for line in (DATA / name).read_bytes().splitlines()]


def queries():
    """Requests that a model wrote, and public tasks."""
    short = json.loads((ROOT / "benchmarks" / "recall_queries.json").read_bytes())["paraphrases"]
    return {"short": list(short), "long": [t["instruction"] for t in read_lines("tasks.jsonl")]}


@remembered
def _sources():
    """The name of each public skill, with its lines of prose."""
    found = []
    for skill in read_lines("skills.jsonl"):
        plain = (" ".join(re.sub(r"[*#`>]|^\W+", "", n).split()) for n in skill["text"].split("\n"))
        prose = [n for n in plain if re.fullmatch(r"[A-Z][\w ,.:;'()/-]{25,200}", n)]
        if len(prose) >= 5:
            found.append(("-".join(re.findall("[a-z]+", skill["folder"].lower())[:3]), prose))
    return found


def skill(number):
    """Mostly about one real skill's subject, with some of another's."""
    chance = random.Random(number)
    (name, own), (_, other) = chance.sample(_sources(), 2)
    name, description = f"{name}-{number}", f"{chance.choice(own)} {chance.choice(own + other)}"
    body = "\n".join(chance.choices(own * 2 + other, k=BODY_LINES))
    files = {"SKILL.md": skill_markdown(name, description, body)}
    return Skill(name, description, "guide", files, PERSON)


def embedder():
    return load_embedder(DEFAULT_EMBEDDER, Path()) or sys.exit("This benchmark needs the embedder.")


def embedded(texts):
    """The embedder's vectors for these texts, as Etude stores them. They are computed once."""
    chunks = []
    for start in range(0, len(texts), CHUNK):
        chunk = texts[start : start + CHUNK]
        if not (path := cache(f"vectors-{digest([DEFAULT_EMBEDDER, *chunk])}.npy")).exists():
            say(f"Embedding, once: {start:,} of {len(texts):,}")
            np.save(partial := path.with_suffix(".part.npy"), embedder().embed(chunk).astype("<f2"))
            partial.replace(path)
        chunks.append(np.load(path))
    return np.concatenate(chunks)


def library_of(size):
    """The folder of an indexed library of that many skills. It is built once."""
    layout = [f"{table}.{column.name}" for table, t in metadata.tables.items() for column in t.c]
    made_of = [*sorted(layout), SCHEME, embedder().identity, skill(0).digest]
    folder = cache(f"library-{size}-{digest(made_of)}")
    if not (folder / "whole").exists():
        for outdated in folder.parent.glob(f"library-{size}-*"):
            shutil.rmtree(outdated)
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            process.submit(_build, folder, size).result()
        (folder / "whole").touch()
    return folder


def summaries(store):
    """By digest, the text that is embedded of each skill, in the order of their numbers."""
    with store.reading() as db:
        documents = ActiveSkills().documents(db)
    documents.sort(key=lambda document: int(document.name.rpartition("-")[2]))
    return {document.digest: document.summary for document in documents}


def _build(folder, size):
    say(f"Storing {size:,} skills, once")
    store = Store(folder)
    with store.writing() as db:
        for one in map(skill, range(size)):
            db.versions.create_skill(Head(one.name, 1, "active", PERSON, held=True), one, "add")
    texts = summaries(store)
    vectors = dict(zip(texts, map(bytes, embedded(list(texts.values()))), strict=True))
    store.vectors.save(embedder().identity, ActiveSkills.kind, vectors, is_embedding=True)
    say("Writing their folders, and indexing their words")
    etude.Library(folder).recall("merge two PDFs")


def digest(texts):
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]
