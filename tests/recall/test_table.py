"""The index in memory gives the same scores however its rows came to be there."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recall.shelf import ENGLISH, library_of, names, write_skill

import etude
from etude.lifecycle.approval import approve, retire
from etude.recall import embedder, index, keywords, table
from etude.recall.keywords import K1, B, Postings, pack_terms, rarity
from etude.recall.skills import ActiveSkills
from etude.recall.terms import terms

texts = st.lists(st.sampled_from(["apple", "brick", "cloud", "drum", "the"]), max_size=6).map(
    " ".join
)


def plain_bm25(query, documents):
    usual = max(sum(one.total() for one in documents) / len(documents), 1)

    def score(document, term, repeats):
        weight = repeats * (K1 + 1) / (repeats + K1)
        weight *= rarity(sum(term in one for one in documents), len(documents))
        softening = K1 * (1 - B + B * document.total() / usual)
        return weight * document[term] / (document[term] + softening)

    return [math.fsum(score(one, *asked) for asked in query.items()) for one in documents]


@pytest.mark.slow
@pytest.mark.parametrize("segment", [4, keywords.SEGMENT])
def test_keyword_scores_are_bm25_among_the_chosen_rows(monkeypatch, segment):
    monkeypatch.setattr(keywords, "SEGMENT", segment)

    @settings(max_examples=60)
    @given(st.lists(st.lists(st.tuples(texts, st.booleans()), max_size=6), max_size=5), texts)
    def check(batches, query):
        batches = [*batches, [("apple", True)]]
        postings, rows = Postings(), [row for batch in batches for row in batch]
        for batch in batches:
            postings.add([pack_terms(text) for text, _ in batch])
        among, asked = np.array([chosen for _, chosen in rows]), terms(query)
        documents = [terms(text) for text, chosen in rows if chosen]
        overlap = postings.overlap(asked, among)
        assert overlap.bm25[among] == pytest.approx(plain_bm25(asked, documents), rel=1e-5)
        assert list(overlap.shared[among]) == [len(asked.keys() & one) for one in documents]

    check()


def test_ties_go_by_name_whatever_came_first(either):
    library = library_of({}, either)
    for name in ("refund_it", "refund-it"):  # which read the same
        library.add(write_skill(name, "Refund an order."))
        library.recall("refund an order")
    for reader in (library, etude.Library()):
        assert names(reader.recall("refund an order")) == ["refund-it", "refund_it"]
        assert names(reader.recall("refund an order", k=1)) == ["refund-it"]


@pytest.mark.slow
def test_after_many_changes_and_with_two_threads_it_ranks_as_before(either, monkeypatch):
    library = library_of(ENGLISH, either)
    before = library.recall("refund an order")
    monkeypatch.setattr(table, "SPARE_ROWS", 0)
    monkeypatch.setattr(index, "MANY", 0)
    monkeypatch.setattr(embedder, "THREADS", 2)
    monkeypatch.setattr(embedder, "ROWS_FOR_A_THREAD", 1)
    for decide, expected in [(retire, []), (approve, before)] * 3 * len(ENGLISH):
        with library._store.writing() as db:
            decide(db, "refund-order")
        assert library.recall("refund an order") == expected
    assert len(library._solver.indexes.skills._index._table.names) <= 2 * len(ENGLISH) + 1


def test_after_a_change_only_that_skill_is_listed(monkeypatch):
    library, listed, documents = library_of(ENGLISH), [], ActiveSkills.documents
    library.recall("refund")
    library.add(write_skill("retry", "Retry a flaky upload."))
    monkeypatch.setattr(
        ActiveSkills, "documents", lambda *given: listed.extend(documents(*given)) or list(listed)
    )
    assert names(library.recall("retry an upload")) == names(listed) == ["retry"]


def test_indexing_that_is_interrupted_is_taken_up_again():
    library = library_of(ENGLISH)
    skills = index.Index(library._store, ActiveSkills())
    skills.refresh()
    library.add(
        write_skill("rotate-keys", "Renew TLS certificates before they expire."), prefer="theirs"
    )

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        skills.refresh(interrupt)
    assert [found.name for found, _ in skills.search("renew certificates", 3, {})] == [
        "rotate-keys"
    ]
