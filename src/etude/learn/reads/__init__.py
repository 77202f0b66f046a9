"""The compiler of reads ahead: from any run to pipelines that start in mid-conversation."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from etude.dsl.terms import conjuncts, expr, free_items, joined
from etude.language.tokens import name_words
from etude.learn.drafting import draft_pipeline
from etude.learn.learner import Findings, Learner, Material
from etude.learn.reads.chances import Chances, Row
from etude.learn.reads.moments import Moment, intent_words, moments_of
from etude.learn.reads.rules import PRICES, Rule, learn_rules, proposals, worth_of
from etude.learn.reads.sources import FEWEST_TASKS, sources_for
from etude.skills.pipeline import Loop, Pipeline, Step
from etude.skills.prose import summary_of_reads
from etude.skills.skill import Evidence
from etude.verify.gate import ENOUGH_TASKS, Reads, folds, judge_reads

NAME = "read-compiler"
# An even sample of this many episodes, or of this much of their results, is learned from.
MAX_EPISODES = 600
MAX_BYTES = 6_000_000


def learn_reads(material: Material) -> Findings:
    reading = [e for e in material.episodes if not all(t.by_etude for t in e.turns if t.calls)]
    size = sum(len(call.result or "") for episode in reading for call in episode.calls)
    episodes = reading[:: max(len(reading) // MAX_EPISODES, size // MAX_BYTES) + 1]
    moments = list(moments_of(episodes, material.policy))
    users = {(call.name, moment.task) for moment in moments for call in moment.reads}
    counts = Counter(tool for tool, _ in users)
    tools = sorted(tool for tool, count in counts.items() if count >= FEWEST_TASKS)
    intents = intent_words(episodes, moments)
    findings = Findings()
    for done, tool in enumerate(tools):
        material.progress("Finding reads to make ahead", done, len(tools))
        learned = _learn(tool, moments, intents)
        if isinstance(learned, str):
            findings.refusals.append(f"{tool} is not read ahead: {learned}.")
            continue
        rules, evidence = learned
        pipeline = Pipeline(steps=tuple(_node(rule, n) for n, rule in enumerate(rules, 1)))
        applied = {row.moment.episode for rule in rules for row in rule.chances.listed(rule.rows)}
        findings.drafts.append(
            draft_pipeline(
                material,
                pipeline,
                author=NAME,
                wish=[*name_words(tool.rpartition("__")[2]), "ahead"],
                key=tool,
                description=summary_of_reads(pipeline),
                evidence=evidence,
                sources=[episodes[number] for number in sorted(applied)],
                learned_from=episodes,
            )
        )
    return findings


def _learn(
    tool: str, moments: Sequence[Moment], intents: Sequence[str]
) -> tuple[list[Rule], Evidence] | str:
    """The rules that pass the gate, or else the best as a candidate, or else why there is none."""
    sources = [Chances(source, moments, intents) for source in sources_for(tool, moments)]
    if not sources:
        return "no rule finds its arguments in what the user said or in earlier results"
    tasks = sorted({moment.task for moment in moments})
    trials = [_trial(sources, tasks, price) for price in PRICES]
    # The simplest guards, unless more intricate ones do clearly better on unseen tasks.
    worths = [worth_of(row for rows in unseen.values() for row in rows) for _, unseen in trials]
    rules, unseen = next(
        t for t, worth in zip(trials, worths, strict=True) if worth >= max(worths) - 2
    )
    if not rules:
        return "nothing tells when the agent will call it"

    def judge(some: Iterable[Rule]) -> Evidence:
        return judge_reads(_by_task(r for rule in some for r in unseen[rule.chances]), len(tasks))

    kept = [rule for rule in rules if not judge([rule]).lacks] or rules[:1]
    evidence = judge(kept)
    if evidence.lacks and len(tasks) >= ENOUGH_TASKS and (evidence.precision or 0) < 0.6:
        return "on unseen tasks, too few of the reads made ahead were used"
    return kept, evidence


def _trial(
    sources: list[Chances], tasks: list[str], price: float
) -> tuple[list[Rule], dict[Chances, list[Row]]]:
    """The rules, and the calls that each made in tasks that were held out when it was learned."""
    rules = learn_rules(sources, set(tasks), price)
    unseen: defaultdict[Chances, list[Row]] = defaultdict(list)
    for known, held_out in folds(tasks, str):
        trial = learn_rules([rule.chances for rule in rules], set(known), price)
        for rule, rows in zip(trial, proposals(trial, set(held_out)), strict=True):
            unseen[rule.chances] += rows
    return rules, unseen


def _by_task(rows: Iterable[Row]) -> dict[str, Reads]:
    made: Counter[str] = Counter()
    used: Counter[str] = Counter()
    for row in rows:
        made[row.moment.task] += 1
        used[row.moment.task] += row.key in row.moment.coming
    return {task: Reads(used[task], made[task]) for task in made}


def _node(rule: Rule, number: int) -> Step | Loop:
    """The rule as nested loops, with each condition as far out as it can stand."""
    source = rule.chances.source
    tests = list(conjuncts(rule.guard))
    node: Step | Loop = Step(name=f"read_{number}", tool=source.tool, arguments=source.arguments)
    for name, collection in reversed(source.loops):
        inner = [test for test in tests if expr("item", name) in free_items(test)]
        tests = [test for test in tests if test not in inner]
        guarded = node.model_copy(update={"when": joined("and", inner)})
        node = Loop(each=name, of=collection, steps=(guarded,))
    return node.model_copy(update={"when": joined("and", tests)})


READS = Learner(NAME, learn_reads, withdraws=True)
