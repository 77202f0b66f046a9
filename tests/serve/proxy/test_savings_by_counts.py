import pytest
from refunds import configure

from benchmarks.provider import INPUT_TOKENS
from benchmarks.sdk_agents import Responses
from etude.verify.savings import savings

SETTINGS = 'read_only = ["get_*"]\nmay_write = ["*"]\n'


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


@pytest.mark.slow
def test_an_audit_is_taken_to_be_cached_as_much_as_other_turns_were(proxy, skilled, provider, task):
    configure(skilled, "audit = 1\n[prices]\ninput = 3\noutput = 0\ncached_input = 0", SETTINGS)
    server = proxy(skilled, "act")
    Responses(task.request, task.fresh_tools()).run(Responses.client(server.url))
    server.stop()
    saved = savings(skilled._store)
    assert saved.share_assumed_cached == 0 and saved.total.audits.money > 0
