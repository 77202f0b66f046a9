"""A reader that drops content says so, and such a run teaches no write."""

import json
from datetime import UTC, datetime
from email.utils import format_datetime
from pathlib import Path

import pytest
from episodes.scripted_logs import ask, assistant, read, read_clean, result, run, user, write
from hypothesis import given
from hypothesis import strategies as st
from runs import IDS, OK
from runs import run as scripted_run

import etude

LOGS = Path(__file__).with_name("sdk_logs")
CALL = {"name": "refund", "arguments": {"id": 1}}
GO, DONE = user("Go"), assistant("Done")
LOSSY = {
    "unknown type 'hologram'": [user([{"type": "hologram", "frames": [1]}]), DONE],
    "unknown type 'executableCode'": [GO, assistant([{"executableCode": {"code": "1"}}])],
    "unknown type 'item_reference'": [GO, {"type": "item_reference", "id": "fc_1"}, DONE],
    "'refund' stands in a field": [GO, DONE | {"extra": {"toolRequests": [CALL]}}],
    "no `content`, but has `body`": [GO, DONE, {"role": "user", "body": "No, wait"}, DONE],
    "result, but not the call": [GO, result("a", "Refunded"), DONE],
    "'refund' that is in none of its messages": {"messages": [GO, DONE], "tool_calls": [CALL]},
    "response is in a form": {"messages": [GO, DONE, GO], "response": {"stream": [{"a": 1}]}},
    "response that is not in this file": {
        "request": {"input": "Yes", "previous_response_id": "r0"},
        "response": {"output": [{"type": "message", **DONE}]},
    },
}


@pytest.mark.parametrize("cause", LOSSY)
def test_a_run_that_lost_a_part_is_marked_and_its_file_is_not_counted_as_read(cause):
    episodes, report = read(write([LOSSY[cause], run()]))
    assert sorted((e.source, e.incomplete) for e in episodes) == [
        ("log.jsonl:1", True),
        ("log.jsonl:2", False),
    ]
    [problem] = report.problems
    assert problem.startswith("log.jsonl:1: part of a run is missing") and cause in problem
    assert (report.files.total(), report.files_in_part.total()) == (0, 1)


def test_reasoning_bookkeeping_and_quoted_calls_are_no_loss():
    parts = [{"type": "redacted_thinking", "data": "x"}, {"type": "data-progress", "data": 1}]
    quoting = result("c", "ok", artifact={"tool_calls": [CALL]})
    messages = [GO, assistant(parts), ask(("c", "f", "")), quoting, DONE | {"model": "m"}]
    record = {"messages": messages, "expected": {"tool_calls": [CALL]}}
    assert not read_clean([record], "openai-chat")[0].incomplete


def test_a_run_with_no_request_is_reported():
    _, report = read(write([{"prompt": "Go", "messages": run()["messages"][1:]}]))
    assert "no request from a user" in report.problems[0] and not report.files


def test_a_bad_line_among_a_runs_own_lines_marks_it():
    path = write(run()["messages"])
    assert not read(path)[0][0].incomplete
    first, rest = path.read_text().split("\n", 1)
    path.write_text(f'{first}\n{{"role": "user", "cont\n{rest}')
    assert read(path)[0][0].incomplete


def test_a_log_of_events_whose_calls_were_all_missed():
    def row(kind, payload):
        return {"type": kind, "payload": payload}

    rows = [row("response_item", GO), row("novel", {"tool_use": CALL}), row("response_item", DONE)]
    _, report = read(write(rows))
    assert "'refund'" in report.problems[0] and not report.files


def test_dropped_attributes_are_reported_by_the_command(cli):
    episodes, _ = read(LOGS / "otlp_dropped.json")
    assert episodes and all(episode.incomplete for episode in episodes)
    output = " ".join(cli("learn", str(LOGS / "otlp_dropped.json")).stdout.split())
    assert "from part of 1 otlp-json file" in output
    assert "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in output


def generation(number, history, reply):
    place = {"id": str(number), "traceId": "t", "startTime": f"2026-01-02T03:04:{number:02}Z"}
    return place | {"type": "GENERATION", "input": history, "output": reply}


@pytest.mark.slow
@given(st.lists(st.booleans(), min_size=1, max_size=6))
def test_a_trace_that_lacks_spans_has_all_its_calls_or_says_so(kept):
    history, spans = [GO], []
    for number, is_kept in enumerate(kept):
        reply = ask((f"c{number}", "f", json.dumps({"n": number})))
        spans += [generation(number, [*history], reply)] if is_kept else []
        history += [reply, result(f"c{number}", "ok")]
    [episode], report = read(write([*spans, generation(len(kept), history, DONE)]))
    assert episode.incomplete == bool(report.problems) == (len(episode.calls) < len(kept))


def test_a_span_of_an_unknown_type_may_have_been_a_call():
    spans = [generation(1, [GO], DONE), generation(2, CALL, "ok") | {"type": "ACTION"}]
    [episode], report = read(write(spans))
    assert episode.incomplete and "'ACTION'" in report.problems[0]


def test_the_start_of_a_trace_whose_end_is_in_another_file():
    span = generation(1, [GO], ask(("c", "f", ""))) | {"parentObservationId": "agent"}
    [episode], report = read(write([span]))
    assert episode.incomplete and "stops at a call" in report.problems[0]


def test_recording_a_message_with_an_unknown_part_warns():
    with pytest.warns(UserWarning, match="teaches no write.*'hologram'"):
        etude.Library("library").record(LOSSY["unknown type 'hologram'"])


@pytest.mark.slow
def test_incomplete_runs_teach_no_write_and_still_count_against_one():
    def refund(id, amount=5, **more):
        messages = scripted_run(f"Refund order {id}", ("refund", {"id": id, "amount": amount}, OK))
        return {"messages": messages, "success": True, **more}

    def refunds(name, runs):
        library = etude.Library(name, may_write=["refund"])
        library.learn(write(runs, f"{name}.jsonl"))
        return bool(library.next_calls([user("Refund order 3333")]))

    whole = [refund(id) for id in IDS]
    assert refunds("whole", whole)
    assert not refunds("cut", [refund(id, incomplete=True) for id in IDS])
    assert not refunds("whole", [refund(id, incomplete=True) for id in IDS])  # read again
    assert not refunds("both", whole + [refund(id + 1, 9, incomplete=True) for id in IDS[:8]])


@pytest.mark.parametrize(
    "written",
    [
        "20251220",
        20251220,
        "20251220100000",
        "20251220T100000Z",
        "2025-12-20 10:00:00 UTC",
        "2025/12/20 10:00",
        "Sat, 20 Dec 2025 10:00:00 GMT",
        "Sat, 20 Dec 2025 05:00:00 EST",
        "Sat Dec 20 2025 18:00:00 GMT+0800 (China Standard Time)",
        "December 20, 2025 at 10:00 AM",
        "20.12.2025 10:00",
        "2025年12月20日 10:00:00",
        1766224800000000,
    ],
)
def test_timestamps(written):
    [episode] = read_clean([run(timestamp=written)], "openai-chat")
    hour = 0 if str(written) == "20251220" else 10
    assert episode.started_at == datetime(2025, 12, 20, hour, tzinfo=UTC)


@pytest.mark.parametrize(
    "written",
    [
        "01/02/2026",
        "10:00",
        "2025-12-20 10:00 CST",
        "yesterday",
        12.5,
        0,
        "0001-01-01T00:00:00Z",
        9e10,
    ],
)
def test_a_time_that_cannot_be_trusted_is_reported_once(written):
    episodes, report = read(write([run(1, timestamp=written), run(2, timestamp=written)]))
    assert [episode.started_at for episode in episodes] == [None, None]
    [problem] = report.problems
    assert repr(written) in problem and report.left_out == {"start times that cannot be read": 2}


@pytest.mark.slow
@given(st.datetimes(datetime(2002, 1, 1), datetime(2026, 1, 1), timezones=st.just(UTC)))
def test_each_spelling_of_a_moment_reads_the_same(moment):
    moment = moment.replace(microsecond=0)
    forms = [
        "%Y%m%d%H%M%S",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y/%m/%d %I:%M:%S %p",
        "%Y年%m月%d日 %H:%M:%S",
    ]
    written = [moment.strftime(form) for form in forms]
    written += [format_datetime(moment), moment.timestamp(), int(moment.timestamp()) * 1000]
    episodes = read_clean([run(timestamp=time) for time in written], "openai-chat")
    assert {episode.started_at for episode in episodes} == {moment}
