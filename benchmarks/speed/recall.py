"""`library.recall` among 100,000 skills. Each query is asked once, and embedding it is counted."""

import time

import etude
from benchmarks.speed import Figure, corpus, median_ms, peak_mb, timed
from etude.lifecycle.approval import approve, retire
from etude.workdir.working_copy import sync

QUERY = "merge two PDFs"


def measure(quick):
    size = 2_000 if quick else 100_000
    folder, among = corpus.library_of(size), f"Recall among {size:,}"
    started = time.perf_counter()
    library = etude.Library(folder)
    opening, first = time.perf_counter() - started, timed(library.recall, QUERY)
    for kind, texts in corpus.queries().items():
        ms = median_ms(timed(library.recall, text) for text in texts)
        yield Figure(f"recall_{kind}_ms", f"{among}: {corpus.QUERIES[kind]}", ms, "ms", at_most=50)
    yield Figure("recall_open_s", f"{among}: opening the library, a folder for each", opening, "s")
    yield Figure("recall_first_s", f"{among}: the first, which loads the index", first, "s")
    seconds = []
    for name in (corpus.skill(number).name for number in range(5)):
        for decide in (retire, approve):
            with library._store.writing() as db:
                decide(db, name)
            took = timed(library.recall, QUERY)
        seconds.append(took)
    work = f"{among}: the first after a skill is put to use"
    yield Figure("recall_after_a_change_ms", work, median_ms(seconds), "ms")
    yield Figure("recall_peak_mb", f"{among}: peak memory", peak_mb(), "MB")
    sync(library._store)  # for the next run
