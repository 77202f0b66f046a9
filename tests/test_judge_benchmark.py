from benchmarks.judge import balanced, figures, verdicts
from etude.episodes.episode import Episode, Turn
from etude.llm.models import Models
from etude.store.database import Store

RUNS = [Episode(turns=(Turn(role="user", text=f"Q{n}"),), success=n % 3 > 0) for n in range(30)]


def test_a_sample_is_balanced_and_grows_without_changing():
    assert [run.success for run in balanced(RUNS, 4)] == [True, False, True, False]
    assert balanced(RUNS, 10)[:4] == balanced(RUNS, 4)


def test_agreement_is_over_the_runs_that_were_decided(scripted, tmp_path):
    said = ["success", "success", "unsure", "failure"]
    scripted.on("judge", *({"reason": "", "verdict": verdict} for verdict in said))
    sample = balanced(RUNS, 4)
    found = figures(verdicts(Models(Store(tmp_path), scripted.name), sample))
    assert (found["runs"], found["decided"], found["agreed"]) == (4, 3, 2)
    sent = [request.data for request in scripted.requests]
    assert sent == [{"transcript": f"User: {run.task}"} for run in sample]
