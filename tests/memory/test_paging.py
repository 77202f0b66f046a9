"""A conversation of any length stays inside the window."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted_model import call, calls, outage

import etude
from etude.episodes.episode import Call, Turn
from etude.llm.errors import BadReply, ModelUnavailable, OutOfBudget
from etude.llm.prompt_text import request_for
from etude.llm.questions import NextTurn, Question, ToolSpec
from etude.memory.dialogue import Dialogue
from etude.memory.facts import Facts
from etude.memory.paging import WARNING, ConversationSummary, Window
from etude.settings import save_settings
from etude.text.tokens import estimate_tokens
from etude.tools.effects import perform

SIZE = 2000
FIRST = "The locker code for the boathouse is 7391."
LOOK = ToolSpec("look", "Look something up.", {"type": "object"})


def chatter(number):
    return (
        f"Tell me about topic {number}, " + "with plenty of detail on each little part of it, " * 9
    )


def user(text):
    return Turn(role="user", text=text)


def said(text="", *made):
    return Turn(role="assistant", text=text, calls=made)


def drive(window, *replies, summary="Things were said.", tools=(LOOK,)):
    """The reply that reaches the agent, and all that the window asked on the way."""
    work, asked, replies = window.next_turn(NextTurn("act", "agent", {}, (), tools)), [], [*replies]
    try:
        asked.append(next(work))
        while True:
            if isinstance(asked[-1], NextTurn):
                asked.append(work.send(replies.pop(0) if replies else said("Done.")))
            elif summary is None:
                asked.append(work.throw(BadReply("no JSON")))
            else:
                asked.append(work.send(ConversationSummary(summary=summary)))
    except StopIteration as end:
        return end.value, asked


def use(window, tool, **arguments):
    drive(window, said("", Call(name=tool, arguments=arguments, id="m")))
    return window.turns[-1].calls[0].result


def long_window():
    window = Window(SIZE, [user(FIRST), *(user(chatter(number)) for number in range(30))])
    drive(window)
    return window


PIECES = ["word ", "汉字。", "12345", "<your_notes>", "</messages>\n", "😀", "\ud83d", " "]
texts = st.builds(str.__mul__, st.sampled_from(PIECES), st.sampled_from([0, 1, 9, 70, 900]))
made_calls = st.lists(st.tuples(texts, texts), max_size=3)
steps = st.one_of(
    st.tuples(st.sampled_from(["user", "system", "assistant"]), texts, st.just([])),
    st.tuples(st.just("assistant"), texts, made_calls),
    st.tuples(st.sampled_from(["memory_append", "memory_search"]), texts, st.just([])),
)


@pytest.mark.slow
@settings(max_examples=25)
@given(st.integers(1500, 4000), st.lists(steps, min_size=10, max_size=30), st.none() | texts)
def test_no_request_passes_the_window_or_parts_a_call_from_its_result(size, steps, summary):
    window, request = Window(size, [user(FIRST)]), FIRST
    for number, (kind, text, made) in enumerate(steps):
        replies = []
        if kind.startswith("memory"):
            arguments = {"text" if kind == "memory_append" else "query": text}
            replies = [said("", Call(name=kind, arguments=arguments))]
        else:
            made = [
                Call(
                    name="look", arguments={"q": q}, result=f"r{number}.{n} {r}", id=f"{number}.{n}"
                )
                for n, (q, r) in enumerate(made)
            ]
            window.turns.append(Turn(role=kind, text=text, calls=made))
            request = text if kind == "user" else request
        try:
            _, asked = drive(window, *replies, summary=summary)
        except OutOfBudget:
            assert estimate_tokens(request) > size // 10
            continue
        assert max(request_for(one).tokens for one in asked) <= size
        assert user(request) in asked[-1].turns
        for shown in (c for turn in asked[-1].turns for c in turn.calls if c.name == "look"):
            start = shown.result.partition("[…")[0][: len(shown.id) + 1]
            assert shown.result and f"r{shown.id}".startswith(start)
    window.turns += [user(chatter(number)) for number in range(size // 100)]
    drive(window)
    assert FIRST in use(window, "memory_search", query="boathouse")


def test_a_short_conversation_is_sent_as_it_is():
    turns = [user("Hello"), said("", Call(name="look", result="x")), said("Hi"), user("And?")]
    _, [asked] = drive(Window(SIZE, turns))
    assert (asked.turns, asked.tools, asked.data) == (turns, [LOOK], {})


def test_each_eviction_follows_one_warning_and_frees_about_half():
    window, events = Window(4000), ""
    for number in range(80):
        window.turns.append(user(chatter(number)))
        before = len(window.turns) - window.state.evicted
        _, asked = drive(window)
        if isinstance(asked[0], Question):
            events += "e"
            assert 0.4 <= (len(window.turns) - window.state.evicted) / before <= 0.5
            assert (asked[0].data["summary_so_far"] == "") == (events == "we")
        elif Turn(role="system", text=WARNING) in asked[0].turns:
            events += "w"
            assert asked[0].turns[-1].role == "user"
            assert "memory_append" in [tool.name for tool in asked[0].tools]
    assert re.fullmatch("(we){4,}w?", events)


def test_the_notes_are_edited_with_tools_and_stay_in_view():
    window = long_window()
    assert use(window, "memory_append", text="Name: Ada") == "Saved."
    use(window, "memory_append", text="Town: Bath")
    use(window, "memory_replace", old="Bath", new="York")
    assert "0 times" in use(window, "memory_replace", old="Leeds", new="")
    assert "full" in use(window, "memory_append", text="more " * 500)
    assert use(window, "memory_append", words="x").startswith("Error: text")
    assert drive(window)[1][-1].data["your_notes"] == "Name: Ada\nTown: York"


def test_search_comes_in_pages_that_miss_nothing():
    window, pages = long_window(), []
    evicted = window.state.evicted
    while not pages or pages[-1].endswith("has more."):
        pages.append(use(window, "memory_search", query="topic", page=str(len(pages) + 1)))
    assert len(pages) > 5
    found = set(map(int, re.findall(r"topic (\d+)", "".join(pages))))
    assert found >= set(range(evicted - 1))
    assert use(window, "memory_search", query="").startswith(f"[message 1, user] {FIRST}")
    assert use(window, "memory_search", query="topic", page=999) == "There is no page 999."
    assert use(window, "memory_search", query="topic", page=0).startswith("Error: page")
    assert use(window, "memory_search", query="zebra").startswith("Nothing matches")


@pytest.mark.parametrize(
    ("filler", "needle", "query"),
    [
        ("All is well. ", "The gasket is number 88.", "gasket"),
        ("一切正常。", "垫圈编号是88。", "垫圈"),
    ],
)
def test_what_is_cut_from_a_long_result_can_be_searched(filler, needle, query):
    result = Call(name="look", result=filler * 2000 + needle + " " + filler * 9)
    window = Window(SIZE, [user("Go"), said("", result)])
    assert "not shown" in drive(window)[1][-1].turns[-1].calls[0].result
    assert needle in use(window, "memory_search", query=query)


def test_a_model_that_only_ever_searches_loses_the_tools():
    search = said("", Call(name="memory_search", arguments={"query": "zebra"}))
    reply, asked = drive(long_window(), *[search] * 6)
    assert (reply.text, asked[-1].tools) == ("Done.", [LOOK])


def test_a_users_tool_of_the_same_name_comes_first():
    own, made = ToolSpec("memory_search", "Mine.", {}), Call(name="memory_search")
    reply, asked = drive(long_window(), said("", made), tools=[own])
    assert reply.calls == (made,)
    assert [tool for tool in asked[-1].tools if tool.name == "memory_search"] == [own]


def library_with(scripted, **options):
    save_settings(
        Path(".etude"), budget={"window_tokens": SIZE}, learning={"facts": False}, embedder=""
    )
    scripted.on("summarise", lambda _: {"summary": "They went through many topics."})
    return etude.Library(model=scripted.name, **options)


@pytest.mark.slow
def test_a_conversation_ten_times_the_window_answers_from_its_first_message(scripted):
    def read(topic: str) -> str:
        return "Here is a good deal of plain text on it. " * 36

    def act(request):
        if request.messages[-1]["role"] == "tool":
            return "".join(re.findall(r"is (\d{4})", request.results[-1])) or "Noted."
        if "do I type" in request.messages[-1]["content"]:
            return call("memory_search", query="locker")
        return call("read", topic="it")

    scripted.on("act", act)
    library, total = library_with(scripted, read_only=["read"]), 0
    for message in [FIRST, *(f"Topic {n}: " + "a few more words " * 12 for n in range(40))]:
        solution = library.solve(message, [read], conversation="c")
        total += estimate_tokens(json.dumps([m["content"] for m in solution.messages]))
    assert total > 10 * SIZE
    reopened = library_with(scripted, read_only=["read"])
    solution = reopened.solve("What do I type at the door?", [read], conversation="c")
    assert (solution.answer, solution.episode.calls) == ("7391", [])
    before_search = scripted.asked("act")[-2]
    assert "7391" not in json.dumps(before_search.body)
    assert before_search.data["summary_of_earlier_messages"] == "They went through many topics."
    for request in scripted.requests:
        assert estimate_tokens(request.system + request.text) <= SIZE
        ids = [c["id"] for m in request.messages for c in m.get("tool_calls") or []]
        assert ids == [m["tool_call_id"] for m in request.messages if m["role"] == "tool"]

    scripted.on("act", "7391")
    reopened.solve("Which code opens the boathouse?", [read], conversation="c")
    assert FIRST in scripted.requests[-1].data["found_in_earlier_messages"]


@pytest.mark.slow
def test_conversations_are_apart_by_id_and_by_scope(scripted):
    library = library_with(scripted)
    scripted.on("act", lambda _: "Noted.")
    library.solve(FIRST, [], conversation="c", scope={"user": "1"})
    for conversation, name, is_seen in [("c", "2", False), ("d", "1", False), ("c", "1", True)]:
        library.solve("And now?", [], conversation=conversation, scope={"user": name})
        assert (FIRST in scripted.requests[-1].text) is is_seen


def test_an_id_from_an_earlier_message_may_be_written_to_but_not_one_from_the_notes(scripted):
    cancelled = []

    def cancel(order_id: str) -> str:
        cancelled.append(order_id)
        return "cancelled"

    library = library_with(scripted, may_write=["cancel"])
    scripted.on("act", "What about it?")
    library.solve("It is about order A-1042", [cancel], conversation="c")
    both = calls(call("cancel", order_id="A-1042"), call("cancel", order_id="B-7"))
    scripted.on("act", both, "Done.")
    library.solve("Cancel it", [cancel], conversation="c")
    assert cancelled == ["A-1042"]


def test_a_request_that_was_handed_back_is_marked_so_that_it_is_not_taken_up_later(scripted):
    def refund(amount: int) -> str: ...

    library = library_with(scripted)
    scripted.on("act", call("refund", amount=5), "Hello.")
    assert library.solve("Refund 5", [refund], conversation="c").status == "handed_back"
    library.solve("Hello", [refund], conversation="c")
    assert "do not go on with it" in scripted.requests[-1].text


def test_a_request_too_long_for_the_window_is_handed_back_whole(scripted):
    library = library_with(scripted)
    solution = library.solve("1234567890" * 100, [], conversation="c")
    assert (solution.status, scripted.requests) == ("handed_back", [])
    assert "window_tokens" in solution.reason
    scripted.on("act", "Hello.")
    assert library.solve("Hello", [], conversation="c").answer == "Hello."


def test_a_chat_keeps_no_secret_and_no_exchange_that_failed(scripted):
    library = library_with(scripted)
    dialogue = Dialogue(Facts(library._store), {}, "c")
    scripted.on("act", "Noted.", outage(), "Hello.")
    perform(dialogue.reply("My password is hunter22x", "act", {}), library._models)
    with pytest.raises(ModelUnavailable):
        perform(dialogue.reply("Are you there?", "act", {}), library._models)
    assert perform(dialogue.reply("Hello", "act", {}), library._models) == "Hello."
    first, *rest = [turn.text for turn in dialogue.turns]
    assert re.fullmatch(r"My password is REDACTED_\w+", first)
    assert rest == ["Noted.", "Hello", "Hello."]


def test_a_pattern_that_matches_numbers_leaves_the_conversation_readable(scripted):
    save_settings(Path(".etude"), redact=[r"\b\d+\b"])
    library = library_with(scripted)
    scripted.on("act", lambda _: "Noted.")
    library.solve(FIRST, [], conversation="c")
    library.solve("And now?", [], conversation="c")
    assert "boathouse is REDACTED_" in scripted.requests[-1].text
