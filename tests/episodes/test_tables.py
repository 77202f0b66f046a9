import csv
import gzip
import io
import json
from pathlib import Path

import pytest
from episodes.scripted_logs import ask, assistant, calls_of, read, result, run, user, write
from hypothesis import given
from hypothesis import strategies as st

import etude

HISTORY = [user('退款, "order" 7\nplease'), ask(("c", "refund", '{"id": 7}')), result("c", "ok")]
HEADER = ["id", "traceId", "type", "name", "startTime", "userId", "input", "output"]
ROWS = [
    ["o3", "t", "GENERATION", "chat", "2026-01-20T03:04:03Z", "42", HISTORY, assistant("Done")],
    ["o2", "t", "TOOL", "refund", "2026-01-20T03:04:02Z", "42", {"id": 7}, "ok"],
    ["o1", "t", "GENERATION", "chat", "2026-01-20T03:04:01Z", "42", HISTORY[:1], HISTORY[1]],
]


def as_json(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def table(rows=ROWS, header=HEADER, cell=as_json, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *([cell(c) for c in row] for row in rows)])
    return text.getvalue()


def saved(content, name="export.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


SAVED_AS = {
    "plain": table(),
    "every cell as JSON": table(cell=json.dumps),
    "JSON within JSON": table(cell=lambda value: json.dumps(as_json(value))),
    "by pandas": table([[n, *row] for n, row in enumerate(ROWS)], ["", *HEADER], str),
    "semicolons": "sep=;\n" + table(delimiter=";"),
    "tabs, in UTF-16": table(delimiter="\t").encode("utf-16"),
    "a title": ("Observations, January\n\n" + table() + ",,,\n\n").encode("utf-8-sig"),
    "headings": table(
        header=["ID", "Trace ID", "TYPE", " name ", "STARTTIME", "user_id", "Input", "Output"]
    ),
    "retyped": table([[*row[:2], row[2].lower(), *row[3:5], "42.0", *row[6:]] for row in ROWS]),
    "joined": table(ROWS[:1]) + table(ROWS[1:]),
    "rounded times": table([[*row[:4], "1/20/2026 3:04", *row[5:]] for row in ROWS]),
    "gzip": gzip.compress(table().encode()),
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("name", ["export.csv", "export"])
def test_how_an_export_was_saved_changes_nothing(form, name):
    [episode], report = read(saved(SAVED_AS[form], name))
    assert (report.files, report.problems) == ({"langfuse": 1}, [])
    assert (episode.task, episode.scope, episode.day) == (
        HISTORY[0]["content"],
        {"user": "42"},
        "2026-01-20",
    )
    assert calls_of(episode) == [("refund", {"id": 7}, "ok", False)]


def test_traces_and_observations_that_were_exported_apart_are_joined():
    Path("logs").mkdir()
    saved(table([[*row[:5], "", *row[6:]] for row in ROWS]), "logs/observations.csv")
    header = ["id", "timestamp", "userId", "bookmarked", "input", "output"]
    saved(table([["t", "2026-01-20", "7", "false", "Go", "Done"]], header), "logs/traces.csv")
    [episode], report = read("logs")
    assert (episode.scope, len(episode.calls), report.files) == ({"user": "7"}, 1, {"langfuse": 2})
    with pytest.raises(etude.EtudeError, match="Export their observations"):
        read("logs/traces.csv")


RUNS = table([[run(n)["messages"], "TRUE"] for n in range(2)], ["messages", "success"])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"[],TRUE,more", "3 cells, and the header has 2"),
        (b'"[]"x,TRUE', "not valid CSV"),
        ("订单,TRUE".encode("gbk"), "CSV UTF-8"),
        (b"[" + b"1" * 32_766 + b",TRUE", "a spreadsheet has cut `messages` short"),
    ],
    ids=["long", "quotes", "encoding", "cut"],
)
def test_a_bad_row_is_reported_and_the_rest_is_read(row, cause):
    header, rest = RUNS.encode().split(b"\n", 1)
    episodes, report = read(saved(b"\n".join([header, row, rest])))
    assert [(e.source, e.success) for e in episodes] == [
        ("export.csv:3", True),
        ("export.csv:4", True),
    ]
    [problem] = report.problems
    assert problem.startswith("export.csv:2: ") and cause in problem


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name,price\nmug,3\n", "it is CSV, but no log: it has none of the columns"),
        ("input,price\nmug,3\n", "it is CSV, but not a log in a known format"),
        (table([[*row[:4], "1/2/2026 3:04", *row[5:]] for row in ROWS]), "is no clear date"),
    ],
)
def test_refusals(content, cause):
    with pytest.raises(etude.EtudeError, match=cause):
        read(saved(content))


def test_a_table_that_grows_is_read_again():
    library = etude.Library("library")
    assert library.learn(saved(RUNS)).episodes == {"new": 2}
    more = table([], [as_json(run(5)["messages"]), "TRUE"])
    assert library.learn(saved(RUNS + more)).episodes == {"known": 2, "new": 1}


@pytest.mark.slow
@given(
    st.lists(st.text(min_size=1), min_size=1, max_size=3),
    st.sampled_from(",;\t"),
    st.sampled_from([as_json, str]),
    st.sampled_from([1, 1, 1, 5000]),
)
def test_a_table_gives_what_json_lines_give(requests, delimiter, cell, length):
    runs = [
        [user(request[: 20 if length == 1 else 3] * length), assistant("Done")]
        for request in requests
    ]
    content = table([[m, "1"] for m in runs], ["messages", "reward"], cell, delimiter=delimiter)
    assert [e.turns for e in read(saved(content))[0]] == [e.turns for e in read(write(runs))[0]]
