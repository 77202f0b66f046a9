from pathlib import Path

import pytest
from skill_samples import write_folder

from etude.episodes.episode import Call, Episode, Turn
from etude.lifecycle.outcomes import add_episodes

TALK = Episode(
    turns=(
        Turn(role="system", text="You are Marvin."),
        Turn(role="user", text="Ich habe Ärger mit der Straße"),
        Turn(role="assistant", text="Which order is it?"),
        Turn(role="user", text="It is #W7731, and I want a refund. 请把这个订单退款"),
        Turn(role="assistant", calls=(Call(name="open_case", arguments={"parcel": "P-55012"}),)),
    )
)


def linked(page, start):
    return [link.split("/")[2] for link in page.links if link.startswith(start)]


def test_skills_are_found_in_any_case_form_or_language(library, visit):
    write_folder(Path("more", "anger"), "Bei ÄRGER: our policy. 订单可以退款。")
    library.add("more")
    found = {
        "refunds": ["refund", "anger", "waits"],
        "refund skill": ["refund", "anger", "waits"],
        "cancelled pipeline": ["cancel"],
        "ärger": ["anger"],
        "a\u0308rger": ["anger"],
        "ＰＯＬＩＣＩＥＳ": ["anger"],
        "退款订单": ["anger"],
        "退款技能": ["anger"],
        "退货": [],
    }
    assert {query: linked(visit(f"/?q={query}"), "/skills/") for query in found} == found


def test_episodes_are_found_by_whatever_was_said_or_by_their_short_id(store, visit, cli):
    add_episodes(store, [TALK])
    queries = [
        "ärger",
        "STRASSE",
        "%23w7731",
        "7731",
        "refunds",
        "订单退款",
        "P-55012",
        TALK.id[:8],
    ]
    for query in queries:
        assert linked(visit(f"/episodes?q={query}"), "/episodes/") == [TALK.id], query
    for query in ("marvin", "%25", "ärger 7732", "退货"):
        assert "No episode matches" in visit(f"/episodes?q={query}").text
    assert TALK.id[:8] in cli("episodes", "--task", "ärger").stdout


@pytest.mark.parametrize(
    ("path", "row"), [("/", "cancel"), ("/queue", "waits"), ("/episodes", "Cancel")]
)
def test_a_page_past_the_end_says_so(visit, path, row):
    text = visit(f"{path}?page=7").text
    assert "There is no page 7. This is the last, page 1." in text and row in text
    assert "There is no page" not in visit(f"{path}?page=1").text
