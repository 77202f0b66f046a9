import json
import time
from datetime import date
from pathlib import Path

import pytest
from reviewing import MARKUP, PLANNED
from skill_samples import change, edit, write_folder

import etude
from etude.labs.experiments.run_log import RunLog, TrialEntry
from etude.lifecycle.monitor import suspend
from etude.serve.review import site
from etude.serve.review.chart import charts
from etude.serve.review.render import url
from etude.store import evaluations

TOOLS = {"get_order": lambda order_id: {"status": "pending"}, "cancel_order": dict}


def names(page):
    return [link.split("/")[2] for link in page.links if link.startswith("/skills/")]


def planned(store):
    return next(
        f"/episodes/{one.id}" for one in store.episodes.summaries() if one.scope == PLANNED.scope
    )


@pytest.mark.slow
def test_every_link_leads_to_a_page_in_which_text_stays_text(library, visit):
    library.solve("Cancel order 9", TOOLS)
    library.feedback(None, False, MARKUP, skill="cancel")
    odd = write_folder(Path("in", "退款 #1 & 50%"), MARKUP, {"a b/<i>.txt": MARKUP.encode()})
    bodies = {
        "strategy.json": json.dumps({"when": MARKUP, "do": "Wait.", "words": MARKUP}),
        "workflow.json": json.dumps({"goal": "Tidy {room}", "steps": [MARKUP]}),
        "scripts/skill.py": f"def skill() -> str:\n    return {MARKUP!r}\n",
    }
    for path, body in bodies.items():
        write_folder(Path("in", Path(path).stem), files={path: body.encode()})
    library.add("in")
    for name in ("strategy", "workflow", "skill"):
        assert MARKUP in visit(f"/skills/{name}").text
    found = ["/"]
    for path in found:
        page = visit(path)
        assert page.status == 200, path
        assert page.tags.count("script") == 1 and "img" not in page.tags, path
        links = (link.partition("#")[0] for link in page.links)
        found += [link for link in dict.fromkeys(links) if link and link not in found]
    assert url("skills", odd.name, "edit", version=1, path="a b/<i>.txt") in found


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", ["cancel", "refund", "waits"]),
        ("q=REFUND", ["refund", "waits"]),
        ("q=order+cancels", ["cancel"]),
        ("q=dollars", ["refund"]),
        ("q=%25", []),
        ("state=candidate", ["waits"]),
        ("form=pipeline", ["cancel"]),
        ("page=99&sort=odd&state=odd", ["cancel", "refund", "waits"]),
    ],
)
def test_searching(visit, query, expected):
    assert names(visit(f"/?{query}")) == expected


def test_a_long_list_comes_in_pages(library, visit):
    for number in range(60):
        write_folder(Path("many", f"guide-{number:02}"), "如何退款")
    library.add("many")
    first, second = visit("/?q=退款"), visit("/?q=退款&page=2")
    assert names(first) + names(second) == [f"guide-{number:02}" for number in range(60)]
    assert "51 to 60 of 60" in second.text


def test_use_effect_and_suspension_are_shown(library, store, visit):
    for number, adopted in enumerate([True, True, False], 10):
        library.feedback(library.solve(f"Cancel order {number}", TOOLS), adopted, "Too slow.")
    tested = evaluations.StoredEvaluation(time.time(), "harms", -0.22, -0.38, -0.06, 50, 2, 13)
    change(store, lambda db: db.evaluations.add("refund", 1, tested))
    change(store, suspend, "cancel", 1, "its tools changed")
    listing = visit("/?sort=effect")
    assert names(listing)[0] == "refund"
    for fact in ("3 uses 2 of 3 succeeded", "harms, −38 to −6 points", "Suspended 1"):
        assert fact in listing.text
    assert "2 of 50 tasks got better and 13 worse" in visit("/skills/refund").text
    for fact in ("2 succeeded, 1 failed", "Suspended: its tools changed", "Too slow."):
        assert fact in visit("/skills/cancel").text


def test_a_pipeline_has_its_traffic_and_its_episodes(visit):
    page = visit("/skills/cancel")
    for fact in ("yes 3", "no 2", "cancel_order write", "5 as recorded", "from 5 episodes"):
        assert fact in page.text
    assert "5 episodes that cancel came from" in visit("/episodes?source=cancel").text


def test_a_difference_marks_the_words_that_changed(visit):
    for path in ("/queue", "/skills/refund?version=2"):
        html = visit(path).html
        assert "Refund up to <mark>20</mark> dollars." in html
        assert "Refund up to <mark>35</mark> dollars." in html


def test_markdown_fetches_nothing_and_hides_nothing(library, visit):
    body = (
        "![a](https://far.example/a.png) [b](javascript:alert(1)) [c](notes.md) [d](//far.example)"
        " [e](https://far.example/e) <b>f</b> \U000e0041\n\n<!-- g -->\n\n[h]: x 'i'\n\n|j|\n|-:|\n"
    )
    library.add(write_folder(Path("in", "marked"), body, {"notes.md": b"More."}))
    page = visit("/skills/marked")
    assert {"img", "b"}.isdisjoint(page.tags) and "style=" not in page.html
    assert [link for link in page.links if link[0] not in "/#" or link[1:2] == "/"] == [
        "https://far.example/a.png",
        "https://far.example/e",
    ]
    assert page.links.count("/skills/marked/file?path=notes.md&version=1") == 2
    assert "<b>f</b> \ufffd <!-- g --> [h]: x 'i'" in page.text


def test_an_episode_has_its_goals_and_marks_etudes_turns(store, visit):
    page = visit(planned(store))
    assert page.html.count('class="etude"') == 1
    assert "#turn-3" in page.links
    for fact in ("4 turns, 1 made by Etude", "✗ Tidy up", "✓ Look with cancel", '{"a": 1.50}'):
        assert fact in page.text
    assert MARKUP in page.text and "more characters" in page.text and "\u202e" not in page.text


def test_episodes_are_searched_and_filtered(visit):
    assert "1 episode," in visit("/episodes?q=订单").text
    assert "5 episodes," in visit("/episodes?outcome=success").text
    assert "No episode matches" in visit("/episodes?outcome=failure").text


def test_savings_are_marked_as_estimates(library, visit):
    assert "Nothing has been saved" in visit("/savings").text
    library.solve("Cancel order 9", TOOLS)
    page = visit("/savings?measure=tokens")
    assert "Net tokens so far" in page.text and "estimated" in page.text
    assert "No price known" in page.text and names(page) == ["cancel"]


def test_a_long_history_is_charted_in_periods_that_add_up():
    drawn = charts(
        {date(2025, 1, 1): (0, 50), date(2025, 6, 1): (30, 0), date(2026, 1, 1): (90, 5)}
    )
    assert len(drawn.periods) <= 60 and drawn.days_each == 7
    assert (min(drawn.running), drawn.running[-1]) == (-50, 65)
    assert drawn.line.ticks == [-50, 0, 50, 100]


def test_an_experiment_is_shown_while_it_runs(visit):
    assert "no experiment" in visit("/experiments").text
    for arm, solved in [("react", [0, 1, 0, 1, 0, 1]), ("<i>", [0, 1, 1, 1]), ("later", [])]:
        Path("experiment/arms", arm).mkdir(parents=True)
        ledger = RunLog(Path("experiment/arms", arm, "steps.jsonl"))
        ledger.path.touch()
        for one in solved:
            ledger.enter(TrialEntry(request="r", solved=one, status="done", calls=2, tokens=9))
    Path("experiment/report.json").write_text('{"arms": {"react": {}}}')
    page = visit("/experiments")
    assert "polyline" in page.tags and "i" not in page.tags
    for fact in ("on the 4 tasks", "2 of 4", "3 of 4", "Against react"):
        assert fact in page.text


def test_edits_of_the_working_copy_appear(store, visit):
    edit(store, b"Ask first.\n")
    assert "Ask first." in visit("/skills/refund").text
    (store.folder / "skills/cancel/pipeline.json").write_text("{")
    assert "skills/cancel cannot be read" in visit("/").text


def test_a_slow_working_copy_is_read_in_a_lull(store, visit, monkeypatch):
    monkeypatch.setattr(site, "PATIENCE", -1)
    monkeypatch.setattr(site, "LULL", 600)
    edit(store, b"Ask first.\n")
    assert "Ask first." not in visit("/skills/refund").text
    monkeypatch.setattr(site, "LULL", 0)
    deadline = time.monotonic() + 120
    while "Ask first." not in visit("/skills/refund").text:
        assert time.monotonic() < deadline


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/skills/refnud", "Did you mean refund?"),
        ("/skills/refund?version=9", "no version 9"),
        ("/skills/refund/file?path=../../etude.toml", "has no file"),
        ("/episodes/zzzzzz", "no episode"),
        ("/static/nothing.css", "no such page"),
        ("/skills/refund/decide", "no such page"),
    ],
)
def test_what_is_not_there(visit, path, cause):
    page = visit(path)
    assert (page.status, cause in page.text) == (404, True)


def test_an_empty_library_says_what_to_do(visit):
    visit.library = etude.Library("empty")
    visit.restart()
    assert "etude learn LOG" in visit("/").text
    assert "Nothing waits" in visit("/queue").text and "etude learn LOG" in visit("/queue").text
    assert "etude forecast LOG" in visit("/savings").text


def test_it_is_kept_from_other_sites(visit):
    headers = visit.client.get("/").headers
    assert "default-src 'none'" in headers["content-security-policy"]
    assert "frame-ancestors 'none'" in headers["content-security-policy"]
    assert headers["cache-control"] == "no-store"
    assert visit.client.get("/", headers={"host": "rebound.example"}).status_code == 403


def test_the_command_refuses_what_it_cannot_serve(library, cli):
    assert "no library" in cli("ui", "--library", "nowhere").stderr
    assert "holds no experiment" in cli("ui", "--experiment", "in").stderr
