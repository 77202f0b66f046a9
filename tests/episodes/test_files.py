import bz2
import gzip
import json
import lzma
import os
import shutil
import threading
from pathlib import Path

import pytest
import pyzstd
from episodes.scripted_logs import (
    ask,
    read,
    result,
    run,
    user,
    write,
)
from hypothesis import given
from hypothesis import strategies as st

import etude
from etude import EtudeError
from etude.episodes import records
from etude.episodes.reader import ReadReport, stream_episodes

RUNS = [run(number, success=True) for number in range(3)]
LINES = [json.dumps(record, ensure_ascii=False) for record in RUNS]
CLEAN = "\n".join(LINES) + "\n"
PRETTY = [json.dumps(record, indent=2) for record in RUNS]

SAVED_AS = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "joined files": b"".join((line + "\n").encode("utf-8-sig") for line in LINES),
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "blank lines": ("\n \n" + CLEAN.replace("\n", "\n\n")).encode(),
    "no last newline": CLEAN.strip().encode(),
    "array": json.dumps(RUNS).encode(),
    "pretty array": json.dumps(RUNS, indent=4).encode(),
    "pretty records": "\n".join(PRETTY).encode(),
    "wrapped": json.dumps({"data": RUNS, "page": 1}).encode(),
    "message lists": "\n".join(json.dumps(r["messages"]) for r in RUNS).encode(),
    "array of message lists": json.dumps([r["messages"] for r in RUNS]).encode(),
    "gzip": gzip.compress(CLEAN.encode("utf-8-sig")),
    "gzip members": b"".join(gzip.compress((line + "\n").encode()) for line in LINES),
    "zstd": pyzstd.compress(CLEAN.encode()),
    "zstd frames": b"".join(pyzstd.compress((line + "\n").encode()) for line in LINES),
}


def saved(content, name="log"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


@pytest.mark.parametrize("form", SAVED_AS)
def test_how_a_file_was_saved_changes_nothing(form):
    episodes, report = read(saved(SAVED_AS[form]))
    assert [episode.task for episode in episodes] == [f"订单 {n} is where?" for n in range(3)]
    assert [e.turns for e in episodes] == [e.turns for e in read(write(RUNS))[0]]
    assert not report.problems


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (LINES[1][:40], "ends in mid-record"),
        ('{"messages": [', "ends in mid-record"),
        ("{", "not valid JSON"),
        ('{"a": tru}', "column 7"),
        ("[INFO] started", "not a JSON object"),
        ("42", "not a JSON object"),
        ('{"note": "hello"}', "no `messages`"),
        ('{"messages": "hello"}', "should be a list"),
        ('{"messages": [{"role": "robot"}]}', "message 1"),
        ('{"a":' * 50_000, "nested more than 64"),
        (LINES[1].encode("gbk"), "not UTF-8"),
    ],
    ids=lambda value: repr(value[:20]),
)
@pytest.mark.parametrize("line", [1, 2])
def test_a_bad_line_is_reported_and_the_rest_is_read(bad, cause, line):
    lines = [LINES[0].encode(), LINES[2].encode()]
    lines.insert(line - 1, bad if isinstance(bad, bytes) else bad.encode())
    episodes, report = read(saved(b"\n".join(lines) + b"\n"))
    assert [episode.source for episode in episodes] == [f"log:{3 - line}", "log:3"]
    [problem] = report.problems
    assert problem.startswith(f"log:{line}: ") and cause in problem


def test_a_bad_record_in_a_pretty_array_costs_only_itself():
    text = json.dumps(RUNS, indent=2).replace('{\\"id\\": 1}"', '{\\"id\\": 1}')
    episodes, report = read(saved(text))
    assert [episode.calls[0].arguments["id"] for episode in episodes] == [0, 2]
    assert len(report.problems) == 1


def test_an_array_that_was_cut_short_is_reported():
    episodes, report = read(saved("[\n" + ",\n".join(LINES)))
    assert len(episodes) == 3
    assert report.problems == ["log:4: the file ends inside the array that line 1 opens"]


def test_read_episodes_warns_of_bad_lines():
    with pytest.warns(UserWarning, match="log:4: .*ends in mid-record"):
        assert len(etude.read_episodes(saved(CLEAN + LINES[0][:50]))) == 3


def test_a_flood_of_bad_lines_is_counted_not_listed():
    _, report = read(saved(CLEAN + "noise\n" * 5000))
    assert (len(report.problems), report.problems[-1]) == (101, "log: 4900 more bad lines")


REFUSED = {
    "empty": (b"", "is empty"),
    "blank": (b"\xef\xbb\xbf\r\n \n", "is empty"),
    "prose": (b"Dear diary,\ntoday it rained.\n" * 100_000, "not a log"),
    "picture": (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9, "not a log"),
    "other json": (b'{"name": "shop", "version": 2}', "not a log in a known format"),
    "requests only": (json.dumps({"messages": [user("Hi")]}).encode(), "no reply from an agent"),
    "nested": (b"[" * 200_000, "nested more than 64"),
    "gzip bomb": (gzip.compress(CLEAN.encode() + b"\n" * 20_000_000), "compression bomb"),
    "zstd bomb": (pyzstd.compress(b'{"a": "' + b"x" * 50_000_000), "compression bomb"),
    "cut gzip": (SAVED_AS["gzip"][:-20], "damaged"),
    "cut zstd": (SAVED_AS["zstd"][:-20], "damaged"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_refusals_name_the_file_and_the_cause(kind):
    content, cause = REFUSED[kind]
    with pytest.raises(EtudeError, match=f"^log.*{cause}"):
        read(saved(content))


@pytest.mark.slow
def test_a_record_past_the_limit_leaves_the_library_as_it_was():
    library = etude.Library("library")
    huge = '{"messages": "' + "x" * records.MAX_RECORD + '"}\n'
    with pytest.raises(EtudeError, match=r"after 3 episodes: .* line 4 is over the limit of 64 MB"):
        library.learn(saved(CLEAN + huge))
    assert library.learn(write(RUNS)).episodes == {"new": 3}


def test_folders_and_globs():
    write([run(1)], "logs [old]/a.jsonl")
    write([run(2)], "logs [old]/deep/b.jsonl.1")
    write([run(3)], "logs [old]/.cache/c.jsonl")
    saved("# Notes", "logs [old]/README.md")
    saved("", "logs [old]/empty.json")
    episodes, report = read("logs [old]", "logs [old]/a.jsonl")
    assert [episode.calls[0].arguments["id"] for episode in episodes] == [1, 2]
    assert [problem.split(":")[0] for problem in report.problems] == ["logs [old]/empty.json"]
    assert report.left_out == {"files in a folder that are not named as logs": 1}
    assert len(read("**/*.jsonl*")[0]) == 2


def test_locations_with_nothing_to_read():
    Path("logs").mkdir()
    for location, cause in [
        ("nope", "no such file"),
        ("*.x", "no file matches"),
        ("logs", "holds no"),
    ]:
        with pytest.raises(EtudeError, match=cause):
            read(location)
    with pytest.raises(EtudeError, match=r"(?s)None of the 2 files.*a: it is empty.*b: it is not"):
        read(saved("", "a"), saved("text", "b"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe():
    os.mkfifo("pipe")
    threading.Thread(target=saved, args=[SAVED_AS["gzip"], "pipe"], daemon=True).start()
    assert len(read("pipe")[0]) == 3


@pytest.mark.slow
def test_episodes_come_before_the_file_is_read_and_progress_ends_at_its_size():
    path, seen = write([run(number) for number in range(2000)]), []
    episodes = stream_episodes([path], ReadReport(), progress=lambda *now: seen.append(now))
    next(episodes)
    size = path.stat().st_size
    assert 0 < seen[-1][1] < size / 4
    assert len(list(episodes)) == 1999
    assert seen == sorted(seen) and seen[-1] == ("Reading", size, size)


def test_half_an_emoji_and_nan_can_be_stored():
    messages = [
        user("cut \ud83d"),
        ask(("\udc00", "f", {"\ud83d": float("nan")})),
        result("\udc00", "\ud83d"),
    ]
    path = write(
        [{"messages": messages, "task_id": "\ud83d", "user_id": "\ud83d", "reward": float("nan")}]
    )
    library = etude.Library("library")
    assert library.learn(path).episodes == {"new": 1}
    assert library.learn(etude.read_episodes(path)).episodes == {"known": 1}


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.slow
@given(
    values=st.lists(st.dictionaries(st.text(), JSON, max_size=3), max_size=5),
    indent=st.sampled_from([None, 0, 2, "\t"]),
    as_array=st.booleans(),
    bite=st.integers(1, 40),
)
def test_the_scanner_agrees_with_json_wherever_the_text_is_cut(values, indent, as_array, bite):
    documents = [values] if as_array else values
    text = "\n".join(json.dumps(value, indent=indent) for value in documents)
    bites, faults = (text[at : at + bite] for at in range(0, len(text), bite)), []
    entries = list(records.Scanner(lambda _: next(bites, ""), lambda *f: faults.append(f)))
    assert ([entry.value for entry in entries], faults) == (values, [])
    assert all("{" in text.split("\n")[entry.line - 1] for entry in entries)


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_is_refused_and_not_read_in_part(tmp_path, kind):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/runs.jsonl").write_text(CLEAN, "utf-8")
    with pytest.raises(EtudeError, match=f"is a {kind[-3:]} archive. Unpack it"):
        etude.read_episodes(shutil.make_archive("all", kind, "logs"))


@pytest.mark.parametrize(
    ("pack", "cause"),
    [
        (bz2.compress, "not with gzip or zstd"),
        (lzma.compress, "not with gzip or zstd"),
        (lambda data: gzip.compress(gzip.compress(data)), "compressed twice"),
    ],
)
def test_other_compression_is_named(tmp_path, pack, cause):
    (tmp_path / "runs").write_bytes(pack(CLEAN.encode()))
    with pytest.raises(EtudeError, match=cause):
        etude.read_episodes("runs")


def test_a_scope_is_text_however_it_is_given(tmp_path):
    (tmp_path / "runs").write_text(CLEAN, "utf-8")
    assert etude.read_episodes("runs", scope={"user": 42})[0].scope == {"user": "42"}
