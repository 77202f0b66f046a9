"""How often the judge agrees with the recorded outcomes of public SQL runs.

Half of the sample succeeded, so a judge that always says the same scores 50%. Replies are kept
under build/, so an interrupted run resumes, and a larger sample pays only for what it adds.
"""

import argparse
import json
import random
import sys
from collections import Counter

import etude
from benchmarks.model import PROGRESS, SHARED, served_model
from etude.episodes.episode import Episode
from etude.learn.judge import judge
from etude.llm.errors import BadReply, ModelUnavailable
from etude.llm.models import Models
from etude.settings import save_settings
from etude.statistics import intervals
from etude.store.database import Store

LOG = SHARED / "data" / "runs" / "sql.jsonl"
SEED = 0


def balanced(episodes: list[Episode], size: int) -> list[Episode]:
    """Successes and failures in turn, so that a larger sample starts with a smaller one."""
    shuffled = random.Random(SEED).sample(episodes, len(episodes))
    sides = ([one for one in shuffled if one.success is outcome] for outcome in (True, False))
    return [episode for pair in zip(*sides, strict=False) for episode in pair][:size]


def wilson(hits: int, trials: int) -> list[float] | None:
    return [round(end, 3) for end in intervals.wilson(hits, trials)] if trials else None


def verdicts(models: Models, sample: list[Episode]) -> Counter[tuple[str, str]]:
    """How often each recorded outcome got each verdict."""
    found: Counter[tuple[str, str]] = Counter()
    for number, episode in enumerate(sample, 1):
        recorded = "success" if episode.success else "failure"
        try:
            ruling = judge(models, Episode(turns=episode.turns))  # The turns, and nothing else
            verdict, reason = ruling.verdict, ruling.reason
        except BadReply as error:
            verdict, reason = "unusable", str(error)
        found[recorded, verdict] += 1
        print(f"{number}/{len(sample)} recorded {recorded}, judged {verdict}: {reason}", flush=True)
    return found


def figures(found: Counter[tuple[str, str]]) -> dict:
    outcomes = ("success", "failure")
    agreed = sum(found[outcome, outcome] for outcome in outcomes)
    decided = sum(count for (_, verdict), count in found.items() if verdict in outcomes)
    return {
        "runs": found.total(),
        "decided": decided,
        "agreed": agreed,
        "agreement": round(agreed / decided, 3) if decided else None,
        "interval": wilson(agreed, decided),
        "verdicts": {
            f"{recorded} judged {said}": n for (recorded, said), n in sorted(found.items())
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--prompt-tokens", type=int, default=500, help="for each transcript")
    options = parser.parse_args()
    if not LOG.exists():
        sys.exit("This benchmark needs the public data in ../shared.")
    sample = balanced(list(etude.read_episodes(LOG)), options.runs)
    save_settings(PROGRESS / "judge", budget={"prompt_tokens": options.prompt_tokens})
    with served_model() as name:
        try:
            found = verdicts(Models(Store(PROGRESS / "judge"), name), sample)
        except ModelUnavailable as error:
            sys.exit(f"{error} The benchmark resumes when it is run again.")
    print(json.dumps({"model": name, "prompt_tokens": options.prompt_tokens, **figures(found)}))


if __name__ == "__main__":
    main()
