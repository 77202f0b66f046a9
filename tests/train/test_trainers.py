"""The wiring to TRL and PEFT, with a few steps on a network of a few thousand random weights."""

import json
from pathlib import Path

import pytest

from etude.llm import local
from etude.llm.prompt_text import ModelRequest

pytestmark = pytest.mark.slow

pytest.importorskip("trl", reason="needs the train extra")

TEMPLATE = (
    "{% for m in messages %}{{ m.role }}:{{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)
QUICK = ("--group", 2, "--max-tokens", 4, "--json")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    import tokenizers
    import torch
    import transformers

    torch.set_num_threads(1)  # Other tests are using the other cores
    folder, bytewise = tmp_path_factory.mktemp("tiny"), tokenizers.pre_tokenizers.ByteLevel
    pieces = ["<end>", *sorted(bytewise.alphabet())]
    own = tokenizers.Tokenizer(tokenizers.models.BPE({p: n for n, p in enumerate(pieces)}, []))
    own.pre_tokenizer, own.decoder = (
        bytewise(add_prefix_space=False),
        tokenizers.decoders.ByteLevel(),
    )
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=own, eos_token="<end>", chat_template=TEMPLATE
    ).save_pretrained(folder)
    transformers.set_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=len(pieces), num_hidden_layers=1, eos_token_id=0, **sizes
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return folder


def trained(cli, *arguments):
    done = cli("train", "world.py:offices", *QUICK, *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_both_stages_give_a_standard_adapter_that_learn_can_load(offices, tiny, cli):
    import peft

    report = trained(cli, "--base", tiny, "--warm-steps", 8, "--steps", 2)
    losses = [step["loss"] for step in report["warm_start"]]
    assert (len(losses), len(report["reinforcement"])) == (8, 2)
    assert losses[-1] < losses[0]
    assert peft.AutoPeftModelForCausalLM.from_pretrained("writer").peft_config["default"].r == 16
    assert "Chains solved by reuse" in Path("writer/reward.svg").read_text()
    assert (
        trained(cli, "--base", tiny, "--warm-steps", 8, "--steps", 2)["warm_start"]
        == (report["warm_start"])
    )
    other = cli("train", "world.py:offices", *QUICK, "--base", tiny, "--warm-steps", 9)
    assert "holds a run whose warm_steps is 8" in other.stderr
    reply = local.send("local:writer", ModelRequest("Say something.", [], max_tokens=3))
    assert (reply.usage.output_tokens, reply.failure) == (3, "was cut off after 3 tokens")


def test_a_run_that_was_cut_short_goes_on_to_the_same_weights(offices, tiny, cli, monkeypatch):
    from etude.labs.train import trainers

    monkeypatch.setattr(trainers, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    arguments = ("--base", tiny, "--warm-steps", 5, "--steps", 0)
    trained(cli, *arguments, "--out", "whole")

    def cut_short(folder, logs):
        if logs[-1]["step"] == 3:
            (folder / "checkpoints/checkpoint-3/trainer_state.json").write_text('{"glo')
            raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(trainers, "save_history", cut_short)
        assert cli("train", *QUICK, *arguments).returncode
    steps, save = [], trainers.save_history
    monkeypatch.setattr(
        trainers, "save_history", lambda f, logs: (steps.append(logs[-1]["step"]), save(f, logs))
    )
    assert [step["step"] for step in trained(cli, *arguments)["warm_start"]] == [1, 2, 3, 4, 5]
    assert steps[0] == 3
    weights = [Path(f, "adapter_model.safetensors").read_bytes() for f in ("whole", "writer")]
    assert weights[0] == weights[1]


def test_the_reply_that_earned_more_becomes_likelier(offices, tiny, cli, monkeypatch):
    """The replies are scripted. In each group, one is right and one is no Python."""
    import torch

    assert cli("train", "--export", "pairs.jsonl").returncode == 0
    pairs = map(json.loads, Path("pairs.jsonl").read_text().splitlines())
    right = {p["prompt"][1]["content"].split("<task>")[1]: p["completion"][0] for p in pairs}
    seen = {True: [], False: []}

    def sample(self, requests, most, temperature):
        for at, request in enumerate(requests):
            is_right = at % 2 == 0
            task = request.turns[0].text.split("<task>")[1]
            text = right[task]["content"] if is_right else "?" * 30
            ids = [*self.tokenizer.encode(text), self.tokenizer.eos_token_id]
            seen[is_right].append(local.Completion(self.prompt_ids(request), ids, text, True))
            yield seen[is_right][-1]

    def likelihood(source, is_right):
        network, one = local.load(str(source)).network, seen[is_right][0]
        labels = torch.tensor([[-100] * len(one.prompt_ids) + one.ids])
        return -network(torch.tensor([one.prompt_ids + one.ids]), labels=labels).loss.item()

    monkeypatch.setattr(local.LocalModel, "sample", lambda *given: list(sample(*given)))
    steps = trained(cli, "--base", tiny, "--warm-steps", 0, "--steps", 3)["reinforcement"]
    assert {(step["reward"], step["by_reuse"]) for step in steps} == {(1, 0.5)}
    assert likelihood("writer", True) > likelihood(tiny, True)
    assert likelihood("writer", False) < likelihood(tiny, False)


def test_a_model_that_cannot_be_loaded_is_refused_first(offices, cli):
    Path("empty").mkdir()
    done = cli("train", "world.py:offices", "--base", "empty")
    assert (done.returncode, "cannot be loaded" in done.stderr) == (1, True)
    mistyped = cli("train", "world.py:offices", "--base", "./empyt")
    assert "there is no such folder" in mistyped.stderr
    assert not Path("writer").exists()
