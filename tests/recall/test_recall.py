import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recall.shelf import CHINESE, ENGLISH, library_of, names, write_skill
from sqlalchemy import delete, select

import etude
from etude.lifecycle.approval import retire
from etude.recall import features
from etude.store.schema import vectors

UNRELATED = [
    "what is the best way to bake sourdough bread",
    "my cat keeps scratching the sofa",
    "who won the football world cup in 1998",
    "plan a birthday party for a six year old",
    "hello, how are you?",
    "今天晚饭吃什么",
    "中国有多少人口",
]
SMALL_TALK = ["OK", "yes.", "sounds good", "what a lovely day", "looks fine", "wait", "my mother"]


def cached(library):
    with library._store.reading() as db:
        return set(db._connection.scalars(select(vectors.c.text_digest)))


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("the customer wants a refund", "refund-order"),
        ("merging PDFs", "merge-pdfs"),
        ("ＲＥＶＯＫＥ credentials", "rotate-keys"),
        ("rotateKeys", "rotate-keys"),
        ("怎么备份数据库", "db-backup"),
        ("我想把这个订单的钱退回来", "退款"),
        ("帮我写一下这周的周报", "weekly-report"),
    ],
)
def test_a_query_finds_its_skill_and_no_other(either, query, name):
    assert names(library_of(ENGLISH | CHINESE, either).recall(query)) == [name]


@pytest.mark.parametrize("skills", [ENGLISH, CHINESE, dict([*ENGLISH.items()][:1]), {}])
def test_an_unrelated_query_finds_nothing(either, skills):
    library = library_of(skills, either)
    assert [query for query in UNRELATED if library.recall(query)] == []


def test_the_embedder_finds_a_paraphrase_with_no_word_in_common(embedder):
    query = "the buyer wants her money returned"
    assert names(library_of(ENGLISH, embedder).recall(query)) == ["refund-order"]
    assert library_of(ENGLISH).recall(query) == []


@pytest.mark.parametrize(
    ("query", "name"), [("给客户的订单退款", "refund-order"), ("把这两个PDF合并", "merge-pdfs")]
)
def test_a_chinese_query_finds_an_english_skill(either, query, name):
    assert names(library_of(ENGLISH, either).recall(query)) == [name]


def test_a_chinese_word_has_the_sense_that_the_skills_use():
    assert names(library_of({"a": "Extract audio.", "b": "Mix audio."}).recall("提取")) == ["a"]


@pytest.mark.parametrize("query", ["#W1", "foo-bar", "ECONNRESET", '"foo-bar" (*', "ann_lee_4471"])
def test_an_identifier_is_found_in_a_body(either, query):
    library = library_of(ENGLISH, either)
    body = "Ticket #W1 of ann_lee_4471: foo-bar, ECONNRESET."
    library.add(write_skill("retry", "Retry a flaky upload.", body))
    assert names(library.recall(query)) == ["retry"]


@pytest.mark.slow
def test_any_text_is_a_query(either):
    library = library_of(ENGLISH | CHINESE, either)
    for empty in ("", " \n", "?!", "\0", "\ud83d", "x" * 1_000_000):
        assert library.recall(empty) == []
    assert names(library.recall("Refund \ud83d this order. " * 100_000, k=1)) == ["refund-order"]

    @settings(max_examples=40)
    @given(st.text(), st.integers(0, 4))
    def check(text, k):
        scores = [match.score for match in library.recall(f"{text} order keys", k)]
        assert len(scores) <= k
        assert scores == sorted(scores, reverse=True)
        assert all(0 < score <= 1 for score in scores)

    check()
    with pytest.raises(etude.EtudeError, match="k is -1"):
        library.recall("refund", -1)


def test_other_scopes_neither_appear_nor_change_the_scores(either):
    library = library_of(ENGLISH, either)
    before = library.recall("refund an order")
    library.add(write_skill("vip-refund", "Refund an order at once."), scope={"user": "42"})
    assert library.recall("refund an order") == before
    assert library.recall("refund an order", scope={"user": "7"}) == before
    assert "vip-refund" in names(library.recall("refund an order", scope={"user": "42", "a": "b"}))


@pytest.mark.slow
def test_an_index_follows_changes_and_reads_only_what_changed(either, monkeypatch):
    library = library_of(ENGLISH, either)
    library.recall("refund")
    first, read, pack = cached(library), [], features.pack_terms
    monkeypatch.setattr(features, "pack_terms", lambda text: read.append(text) or pack(text))
    other = etude.Library()
    other.add(
        write_skill("rotate-keys", "Renew TLS certificates before they expire."), prefer="theirs"
    )
    with other._store.writing() as db:
        retire(db, "merge-pdfs")

    for reader in (library, etude.Library()):
        assert names(reader.recall("renew certificates")) == ["rotate-keys"]
        assert reader.recall("split a PDF") == []
        assert names(reader.recall("refund")) == ["refund-order"]
    assert {text.partition(".")[0] for text in read} == {"rotate keys"}
    assert (len(cached(library)), len(cached(library) & first)) == (2, 1)


@pytest.mark.slow
def test_an_updated_index_ranks_as_a_fresh_one():
    library = library_of({})
    words = st.lists(st.sampled_from(["apple", "brick", "cloud", "drum", "退款"]), min_size=1)

    @settings(max_examples=30)
    @given(st.sampled_from("vwxyz"), words, st.booleans(), words)
    def check(letter, description, retired, query):
        library.add(write_skill(f"skill-{letter}", " ".join(description)))
        if retired:
            with library._store.writing() as db:
                retire(db, f"skill-{letter}")
        assert library.recall(" ".join(query)) == etude.Library().recall(" ".join(query))

    check()


def test_the_cache_may_be_emptied_at_any_time(either):
    library = library_of(ENGLISH, either)
    before = library.recall("refund an order")
    with library._store.writing() as db:
        db._connection.execute(delete(vectors))
    assert library.recall("refund an order") == before == etude.Library().recall("refund an order")
    assert len(cached(library)) == len(ENGLISH)


def test_threads_share_an_index(either):
    library = library_of(ENGLISH, either)
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(library.recall, ["refund an order"] * 8))
    assert list(map(names, found)) == [["refund-order"]] * 8


@pytest.mark.slow
def test_a_large_real_library(shared, embedder, tmp_path):
    for line in (shared / "data/skills/skills.jsonl").read_bytes().splitlines():
        skill = json.loads(line)
        (folder := tmp_path / "real" / skill["folder"]).mkdir(parents=True)
        (folder / "SKILL.md").write_bytes(skill["text"].encode())
    library_of(CHINESE).add("real")
    library = library_of({}, embedder)
    assert [query for query in SMALL_TALK if library.recall(query)] == []
    for setting in (embedder, ""):
        library = library_of({}, setting)
        assert [query for query in UNRELATED if library.recall(query)] == []
        assert names(library.recall("怎么备份数据库")) == ["db-backup"]
        assert names(library.recall("put an emoji in my commit message", k=1)) == ["gitmoji"]
