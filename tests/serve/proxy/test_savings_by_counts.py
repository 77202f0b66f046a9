import pytest

from benchmarks.provider import INPUT_TOKENS
from benchmarks.sdk_agents import Responses
from etude.verify.savings import savings


@pytest.mark.slow
def test_turns_made_in_the_proxy_are_priced_by_the_providers_counts(proxy, skilled, provider, task):
    server = proxy(skilled, "act")
    agent = Responses(task.request, task.fresh_tools())
    agent.run(Responses.client(server.url))
    agent.history.append({"role": "user", "content": "Thanks"})
    agent.run(Responses.client(server.url))
    server.stop()
    saved = savings(skilled._store)
    assert (saved.total.made.turns, saved.turns_assumed_cached) == (2, 0)
    # By its length, the first prompt alone is more than that.
    assert saved.total.made.tokens < 3 * INPUT_TOKENS
