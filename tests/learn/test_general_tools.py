"""What the compiler needs where a few general tools do every job. The teachers are scripts."""

import random

import pytest
from learn.test_small_tasks import drawn, learned, lessons, writes_in

import etude
from examples.recording import Task, record


def ok(**arguments):
    return "ok"


def taught(folder, tools, *kinds, count=20):
    """Each kind draws a request and its calls. `tools` draws the tools."""
    rng, runs = random.Random(0), []
    for kind in kinds * count:
        request, *calls = kind(rng)

        def script(agent, calls=calls):
            for tool, arguments in calls:
                getattr(agent, tool)(**arguments)
            return "Done."

        runs.append(record(Task(request, None, script), tools(rng)))
    return learned(folder, runs)


def written(library, request, tools):
    solution = library.solve(request, tools)
    calls = [call.arguments for call in solution.episode.calls if not call.name.startswith("get_")]
    return solution.status, calls


@pytest.mark.slow
def test_many_jobs_of_one_tool_become_a_skill_each(tmp_path):
    jobs = {
        "Restart service {}": ["stop", "start"],
        "Rotate the logs of {}": ["rotate"],
        "Take {} out of the pool": ["drain", "detach"],
        "Back up {}": ["freeze", "copy", "thaw"],
        "Upgrade {} to the latest": ["fetch", "install", "start"],
        "Audit {}": ["scan"],
        "Wipe the cache on {}": ["flush"],
        "Give {} more room": ["stop", "resize", "start"],
        "Renew the certificate for {}": ["renew", "reload"],
        "Retire {} for good": ["drain", "copy", "destroy"],
    }

    def kind_for(wording):
        def kind(rng):
            host = f"web-{rng.randrange(99999)}"
            return wording.format(host), *(("do", {"verb": v, "on": host}) for v in jobs[wording])

        return kind

    library = taught(tmp_path, lambda rng: {"do": ok}, *map(kind_for, jobs))
    for wording, verbs in jobs.items():
        expected = [{"verb": verb, "on": "web-7"} for verb in verbs]
        assert written(library, wording.format("web-7"), {"do": ok}) == ("done", expected)


def menu(*titles):
    return {"get_menu": lambda: [{"title": title} for title in titles], "put": ok}


@pytest.mark.slow
def test_a_caption_is_chosen_by_its_words_and_must_be_on_offer(tmp_path, cli):
    def kind(rng):
        seat = f"S-{rng.randrange(9999)}"
        put = ("put", {"field": "Seat number", "text": seat})
        return f"Take {seat} and press Save", ("get_menu", {}), put, ("put", {"field": "Save"})

    titles = ["Seat number", "Meal", "Save", "Erase"]
    library = taught(tmp_path, lambda rng: menu(*rng.sample(titles, 4)), kind)
    expected = [{"field": "Seat number", "text": "S-1"}, {"field": "Save"}]
    assert written(library, "Take S-1 and press Save", menu(*titles)) == ("done", expected)
    assert written(library, "Take S-1 and press Save", menu("Meal", "Save")) == ("handed_back", [])
    assert written(library, "Take S-1 and press Erase", menu(*titles)) == ("handed_back", [])
    listed = cli("skills", "--json", "--library", tmp_path / "library").stdout
    assert "{seat_number}" in listed


@pytest.mark.slow
def test_a_name_that_was_always_first_is_not_replayed_when_another_is(tmp_path):
    def kind(rng):
        ticket = f"T-{rng.randrange(9999)}"
        return f"Assign {ticket}", ("get_menu", {}), ("put", {"ticket": ticket, "to": "Ada"})

    library = taught(tmp_path, lambda rng: menu("Ada", *rng.sample(["Bo", "Cy", "Di"], 2)), kind)
    assert written(library, "Assign T-1", menu("Ada", "Bo"))[0] == "done"
    assert written(library, "Assign T-1", menu("Bo", "Ada")) == ("handed_back", [])


@pytest.mark.slow
def test_a_word_with_another_name_is_looked_up_and_a_new_one_handed_back(tmp_path):
    def kind(rng):
        said, job = rng.choice(["mono", "duplex", "draft", "colour"]), rng.randrange(9999)
        put = ("put", {"job": job, "mode": "color" if said == "colour" else said})
        return f'Print job {job} as "{said}"', ("get_menu", {}), put

    tools = menu("mono", "duplex", "draft", "color")
    library = taught(tmp_path, lambda rng: tools, kind, count=40)
    assert written(library, 'Print job 7 as "colour"', tools)[1] == [{"job": 7, "mode": "color"}]
    assert written(library, 'Print job 7 as "poster"', tools) == ("handed_back", [])


def test_a_secret_in_the_request_is_passed_on_and_its_marker_never_is(tmp_path):
    def kind(rng):
        secret = "".join(rng.choices("QZXJ4567", k=rng.randint(2, 6)))
        return f'Unlock with the password "{secret}"', ("put", {"text": secret})

    library = taught(tmp_path, lambda rng: {"put": ok}, kind)
    seen = []
    tools = {"put": lambda text: seen.append(text) or "ok"}
    assert library.solve('Unlock with the password "k9"', tools).status == "done"
    marked = library.solve('Unlock with the password "REDACTED_0123456789ab"', tools)
    assert (marked.status, seen) == ("handed_back", ["k9"])


@pytest.mark.slow
def test_a_search_that_finds_nothing_is_handed_back_before_what_follows_it(tmp_path, cli):
    name = "each_in_turn_until_one_works"
    library = learned(tmp_path, lessons(name))
    request, tools, _ = drawn(name, "new", 0)
    solution = library.solve(request, tools | {"get_link": lambda site: {"status": "down"}})
    assert solution.status == "handed_back"
    assert "there is no relay for which" in solution.reason
    made = writes_in(solution.messages)
    assert len(made) == len(tools["get_relays"](""))
    assert not any("lock" in call["arguments"] for call in made)
    shown = cli("show", "switch-reconnect", "--library", tmp_path / "library").stdout
    assert 'is "up", try no more' in " ".join(shown.split())


@pytest.mark.slow
def test_free_text_that_can_be_cut_in_many_ways_teaches_no_writes(shared, tmp_path):
    runs = list(etude.read_episodes(shared / "data" / "runs" / "webshop.jsonl"))[:60]
    library = etude.Library(tmp_path / "library", read_only=["search", "think"], may_write=["*"])
    library.learn(runs)
    for run in runs:
        assert library.solve(run.task, {"search": ok, "click": pytest.fail}).status == "handed_back"
