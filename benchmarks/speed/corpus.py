"""Any number of distinct skills, put together from the lines of the public ones, and requests.

Words then keep their real frequencies, on which the cost of keyword search depends.
"""

import hashlib
import json
import random
import re
import sys
from functools import cache as remembered
from pathlib import Path

import numpy as np

from benchmarks.speed import ROOT, cache, say
from etude.recall.embedder import load_embedder
from etude.settings import DEFAULT_EMBEDDER
from etude.skills.skill import PERSON, Skill, skill_markdown

DATA = ROOT.parent / "shared" / "data" / "skills"
BODY_LINES = 20
CHUNK = 2_000  # vectors in one cached file


def read_lines(name):
    if not DATA.exists():
        sys.exit(f"This benchmark needs the public skills in {DATA}.")
    return [json.loads(line) for line in (DATA / name).read_bytes().splitlines()]


def queries():
    """Short requests, which a model wrote, and public tasks of about 1,100 characters."""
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
        key = hashlib.sha256("\0".join([DEFAULT_EMBEDDER, *chunk]).encode()).hexdigest()[:16]
        if not (path := cache(f"vectors-{key}.npy")).exists():
            say(f"Embedding, once: {start:,} of {len(texts):,}")
            np.save(partial := path.with_suffix(".part.npy"), embedder().embed(chunk).astype("<f2"))
            partial.replace(path)
        chunks.append(np.load(path))
    return np.concatenate(chunks)
