"""The page of limits. A figure in braces is read from the constant that enforces it."""

# ruff: noqa: E501

import re
from importlib import import_module

from docs.generate.reference import table

OPENING = """\
# Limits

<!-- `make reference` writes this page, from the code and docs/generate/. Do not edit it. -->

These are fixed. The limits that you can set, on models and on programs, are among the \
[settings](reference.md#settings). What a feature cannot do is on its own page."""

# `{module.CONSTANT}` is a count, and `{module.CONSTANT:size}` a number of bytes.
LIMITS = """
[Logs](logs.md)
A file | Any size | It is streamed
One record, or one conversation of bare messages | {episodes.records.MAX_RECORD} characters | The file is refused
Expansion of a compressed file, beyond its first {episodes.files.FREE_EXPANSION:size} | {episodes.files.MAX_EXPANSION} times | The file is refused
Records or bad lines before the first record of a known format | {episodes.readers.recognition.MAX_UNKNOWN} | The file is refused
Nesting of arguments and structured results | {episodes.results.MAX_DEPTH} levels | The record is reported as bad
A tree of goals | {episodes.episode.MAX_GOAL_DEPTH} levels | The record is reported as bad
Problems listed for one file | {episodes.log.MAX_LISTED} | The rest are counted
Rows above the header of a CSV file | Under {episodes.tables.MAX_TITLE_ROWS} | The file is refused
Log between two spans of one trace | About {episodes.readers.traces.MAX_HELD:size} | The trace is read in two parts
Conversations interleaved in a log of model calls | {episodes.incremental.MAX_OPEN}, or {episodes.incremental.MAX_HELD:size} | The earlier part is an episode too, until the library replaces it with the later

[Pipelines](pipelines.md)
A request; the calls of a run | {synth.examples.MAX_REQUEST} characters; {synth.examples.MAX_CALLS} | The run teaches reads only
Steps; nested loops | {synth.procedure.induction.MAX_STEPS}; {synth.procedure.induction.MAX_LOOP_DEPTH} | The kind of task is not learned
Runs learned from, in one scope | {learn.sample.MAX_ALIKE} with the same tools and outcome, and {learn.sample.MAX_BYTES:size} in all | The newest are taken from the last {learn.sample.LOOKS_BACK}, 100 at a time for each way of opening a request. The rest stay stored
Model turns that teach reads and steps | {learn.fragments.MAX_TURNS}, and {learn.fragments.MAX_BYTES:size} of results | An even sample is taken
Further runs that teach steps, where the user assented | {learn.fragments.MAX_FURTHER_RUNS} | The latest are taken
A reply that can be assent; the statement before it | {text.assent.MAX_REPLY} characters; {text.assent.MAX_STATEMENT} | The model gets the turn
Earlier tasks of a conversation that restrain a write | The latest {lifecycle.restraints.MAX_EARLIER_TASKS} | Older ones do not
Runs in a forecast | {learn.forecast.MAX_EPISODES} | The first are taken
Wordings of a kind that no one procedure explains | {synth.grouping.clusters.MAX_WORDINGS} | The kind is not parted
Turns, and characters of each, that the odds of a read look at | The latest {runtime.decision_point.MAX_TURNS}; {runtime.mentions.MAX_TEXT} | The rest give no sign and no value
A request to match | {match.parser.MAX_CHARACTERS} characters | It is handed back
Rounds of nested loops | {dsl.evaluate.MAX_ROUNDS} | It is handed back
Reads proposed at once | {runtime.dispatch.MAX_READS_AHEAD} | The rest are left out of that turn
Nesting of a term in `pipeline.json` | {dsl.syntax.MAX_DEPTH} levels | The file is refused

[Programs](programs.md)
A program's file | {skills.program.MAX_BYTES:size} | It is refused
Tests of a learned program | {learn.programs.workshop.MAX_REPLAYED} recorded runs, or {learn.programs.repair.MAX_REHEARSED} tasks of an environment | The rest are not used
Tasks that `etude practise` chooses among | {labs.practice.exercises.MAX_TASKS} | The first are taken
Fragments that one `etude refactor` takes out | {labs.refactor.plan.MAX_FRAGMENTS}, of {labs.refactor.extract.MAX_STATEMENTS} statements each | Run it again for more

[Training](training.md)
Runs of one skill that become examples | {labs.train.pairs.RUNS_OF_A_SKILL} | A sample is taken
Tasks with no kind, from which chains are drawn | {labs.train.chains.MAX_UNNAMED} | The first are taken

[Lessons](lessons.md)
A shell command | {learn.lessons.shell.MAX_LENGTH} characters | It teaches nothing, and counts as an edit
A workflow | {learn.workflows.drafts.MAX_STEPS} steps, of {learn.workflows.consolidation.MAX_TEXT} characters each | It is not learned
A task that is planned with no model | {text.templates.MAX_TEXT} characters | It fits no workflow
Episodes for `etude create` | {learn.guides.MAX_EPISODES} | They are refused

[Strategies](strategies.md)
A strategy; all that is taught at once | {strategies.normalise.MAX_RULE} characters; {strategies.normalise.MAX_TEXT} | It is refused
A person's standing rules, in one scope | {strategies.teach.MAX_STANDING} characters | `teach` refuses
Learned standing rules in a prompt | {strategies.goals.MAX_LEARNED_STANDING} | The rest are left out
A user's preferences; each; the message that gives one | {strategies.preferences.MAX_PREFERENCES}; {strategies.preferences.MAX_PREFERENCE} characters; {strategies.preferences.MAX_MESSAGE} characters | It is not kept
Turns that a goal lasts; with no `conversation` | {strategies.persistence.MAX_TURNS}; {strategies.triggers.LOOKS_BACK} | It is dropped
Model calls for one `advise` | {strategies.advisor.MAX_CALLS} | Recall decides the rest
A goal for `etude plan` | {strategies.planner.MAX_GOAL} characters | It is refused
Dialogues for `etude teach --watch` | {strategies.demonstrations.MAX_DIALOGUES} | The rest are not read

[Memory](memory.md)
A fact | {memory.facts.MAX_FACT} characters | It is refused
Facts in a prompt | {memory.facts.PROMPT_TOKENS} tokens | The rest are left out
Model calls for the facts of one `advise` | {library.memory.MAX_CALLS} | The rest wait for `remember` or `etude learn`
Earlier conversations that are searched | A user's newest {memory.passages.MAX_CONVERSATIONS}, to {memory.passages.MAX_MESSAGE} characters of each message | The rest is not found
A request to forget | {memory.topics.MAX_REQUEST} characters in its sentence | It erases nothing

[The agent](agent.md)
Repairs in one task | {agent.loop.MAX_REPAIRS} | The task fails
A guide's script, by `skill_run` | {agent.scripts.TIMEOUT} seconds; {agent.scripts.MAX_OUTPUT:size} of output | It is stopped; the output is cut

[The library](library.md)
One skill | {skills.folder.MAX_BYTES:size}, in under {skills.folder.MAX_ENTRIES} files and folders | The folder is refused
Depth of its paths, and of its YAML | {skills.standard.MAX_DEPTH} levels | The folder is refused
`SKILL.md` | {skills.folder.MAX_MAIN_BYTES:size}, with {skills.front_matter.MAX_CHARACTERS} characters of front matter | The folder is refused
Episodes in which a skill's words are counted | Its sources, and the newest {workdir.clearance.MAX_NEWEST}, up to {workdir.clearance.MAX_NEWEST_BYTES:size} | Older ones do not count
Fetching a git URL | {workdir.git.MAX_SECONDS} seconds | An error. Clone it yourself, and add the folder
Waiting for another writer | {store.database.LOCK_WAIT_SECONDS} seconds | An error, with nothing lost
Waiting for PostgreSQL | 10 seconds to connect, and 30 on an open connection | An error, with nothing lost
Findings of one kind that `etude check` lists | {workdir.integrity.MAX_LISTED} | The rest are left out

[Workers](scale.md)
Workers that die on one job | {library.jobs.queue.MAX_ATTEMPTS} | The job is given up
The wait of `--queue` for a first worker | {library.jobs.queue.FIRST_WORKER_SECONDS} seconds | An error
Keeping a report that nobody waited for | {library.jobs.worker.KEPT_SECONDS} seconds | It is dropped

[Recall](recall.md)
Chinese in a query | The first {text.glossary.MAX_TEXT} characters are translated | The rest is matched as written
A query | {recall.index.MAX_QUERY} characters for keywords, and {recall.embedder.MAX_TOKENS} tokens for its vector | The rest is not read
A description or a task; a body | {recall.collection.MAX_SUMMARY} characters; {recall.collection.MAX_BODY}, with {recall.episodes.MAX_RESULT} of each call | The rest is not indexed
One call of `skill_view`; of `skill_manage` | {agent.skill_files.PAGE} characters; {agent.skill_edits.MAX_CONTENT} | It is paged; it is refused

[Evidence](evidence.md)
Tasks in a paired test or an environment | {tools.environment.MAX_TASKS} | They are refused
Paired tests kept for one version | {store.evaluations.MAX_KEPT} | The oldest goes
Uses that wait while another program writes | {store.notes.MAX_WAITING} | The rest go unrecorded
A note of feedback | {lifecycle.feedback.MAX_NOTE} characters | It is refused

[The review page](evidence.md#the-review-page)
A request | {serve.review.app.MAX_BODY:size} | 413
A file to show or edit | {lifecycle.edits.MAX_TEXT_BYTES:size} | Use `skills/`
Markdown on a skill's page | {serve.review.render.MAX_MARKDOWN} characters | A link leads to the file
One text of an episode | {serve.review.episodes.MAX_TEXT} characters | `etude episodes show ID --full` has the rest
Episodes replayed for one page | {verify.traffic.MAX_EPISODES}, and {verify.traffic.MAX_BYTES:size} | The newest are taken
Episodes replayed for a change to a pipeline | {verify.impact.MAX_REPLAYED} of its own and as many others, and {verify.impact.MAX_REPLAYED_BYTES:size} | The newest are taken
Characters of an episode that a search looks at | {text.search.MAX_SEARCHED} of each message or call, and of its distinct words in all | The user's words come first
A `SKILL.md` that is compared with its steps | {skills.drift.MAX_LINES} lines | Only its numbers are compared
Words in a search | {store.catalogue.MAX_WORDS} | The rest are ignored

[Upkeep](upkeep.md)
Skills compared with one | The {curate.similarity.neighbours.MAX_NEIGHBOURS} nearest, until {curate.merge.groups.MAX_REFUSALS} are refused | The rest are not merged with it
Guides with text of their own, in one merged guide | {curate.merge.groups.MAX_VARIANTS} | Only exact copies still go
Differing sentences and lines in a pair | {curate.similarity.differences.MAX_UNITS} | They are not merged

[The proxy](proxy.md)
A request's body | {library.traffic.wire.bodies.MAX_BODY:size} | 413, at once
A decision | {library.traffic.relay.DEADLINE} second | That request goes upstream, and so do others until the decision ends
Counting a write against an hourly limit, in a turn | {lifecycle.controls.COUNT_WAIT_SECONDS} seconds for the library's lock | The model gets the turn
Unfinished turns that a shadow report follows | {library.traffic.shadow.MAX_FOLLOWED} | The oldest is not compared
Traffic that waits for a locked library | {library.traffic.backlog.MAX_WAITING:size} | Turns go unrecorded, with a warning
Shutting down | {serve.server.GRACE} seconds for requests, and {library.traffic.relay.FLUSH_SECONDS} more for recording | The rest is cut off

[Hooks and MCP](coding-agents.md)
A hook's time; its wait for a locked library | {serve.hook.SECONDS} seconds; {library.coding.prompt.LOCK_WAIT_SECONDS} | It adds nothing, and exits with 0
A project's brief | {library.coding.brief.MAX_TOKENS} tokens | The lessons with least evidence come only at a prompt or call that is about them
A correction | {learn.lessons.corrections.MAX_MESSAGE} characters | The message teaches no rule
A hook's input | {serve.hook.MAX_INPUT:size} | The same
A prompt | {strategies.lessons.ENDS} characters at each end, and {strategies.lessons.MAX_SENTENCES} sentences of those | The middle is not read
Added to one prompt | {strategies.lessons.MAX_LESSONS} lessons, and {strategies.lessons.MAX_STANDING} standing rules | The rest are left out
A request to `etude mcp --http` | {serve.mcp.MAX_BODY:size} | 413
Sentences in one call of its `teach` | {agent.feedback_tools.MAX_RULES} | They are refused

[Tools](tools.md)
An MCP server's start | {tools.mcp_client.START_SECONDS} seconds | An error
An MCP tool's name | {tools.mcp_client.MAX_NAME} characters | It is shortened
A page's tree, in the browser | {browser.tools.MAX_TREE} characters | It is cut, with a note that says so
"""


def page() -> str:
    rows = []
    for group in re.sub(r"{([\w.]+)\.(\w+)(:size)?}", _figure, LIMITS).strip().split("\n\n"):
        title, *lines = group.splitlines()
        rows += [["" if at else title, *line.split(" | ")] for at, line in enumerate(lines)]
    return f"{OPENING}\n\n{table(('', 'What', 'Limit', 'Past it'), rows)}\n"


def _figure(place: re.Match[str]) -> str:
    value = getattr(import_module(f"etude.{place[1]}"), place[2])
    units = {"MiB": 2**20, "MB": 10**6, "kB": 1000} if place[3] else {"million": 10**6}
    unit = next((unit for unit, size in units.items() if value % size == 0), None)
    return f"{value // units[unit]:,} {unit}" if unit else f"{value:,g}"
