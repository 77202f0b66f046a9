"""What is public, beyond the commands and signatures that the code itself lists.

To list a name here is to keep it for good. Whatever else these objects have is private.
"""

from etude.agent.solver import Solution
from etude.episodes.episode import Call, Episode
from etude.learn.report import Report
from etude.memory.passages import EarlierMessage
from etude.recall.skills import Match
from etude.skills.strategy import Stored
from etude.store.facts import Fact
from etude.strategies.advisor import Advice
from etude.strategies.state import Ruling
from etude.tools.mcp_client import McpTools
from etude.verify.paired import Evaluation, TrialError
from etude.workdir.export import ExportReport
from etude.workdir.folder_import import AddReport

RETURNED = {
    "An episode": (
        Episode,
        {
            "task": "The user's first message",
            "success": "`True`, `False`, or `None` if it is not known",
            "calls": "Its calls, in order",
        },
    ),
    "A call": (
        Call,
        {
            "name": "The tool's name",
            "arguments": "A dict",
            "id": "For the message that answers it. Those that Etude proposes start with `etude_`",
            "result": "The text that came back, or `None`",
            "failed": "Whether that was an error",
        },
    ),
    "A solution": (
        Solution,
        {
            "status": '`"done"`: it reached an end, a learned error branch included. '
            '`"handed_back"`: there is no model, budget or permission to go on. '
            '`"failed"`: the model tried and could not',
            "reason": "Why it ended so, in words that may change",
            "answer": "The reply for the user, or `None`",
            "messages": "All that happened, as OpenAI chat messages, for your agent to go on from",
            "episode": "The same, as an episode",
            "model_calls": "How many it took",
            "tokens": "What those calls took",
            "interrupted": "Whether it was handed back because the model could not be reached",
        },
    ),
    "The report of `learn`": (
        Report,
        {"as_json": "Call it for what `etude learn --json` prints. `print(report)` is for people"},
    ),
    "The report of `add`": (
        AddReport,
        {
            "added": "The names of the new skills",
            "revised": "Those that got a new version",
            "unchanged": "Those that it already had",
            "warnings": "By skill, how it breaks the standard",
            "refused": "A message for each folder that was not read",
        },
    ),
    "The report of `export`": (
        ExportReport,
        {
            "written": "The names of the folders that it wrote",
            "unchanged": "Those that were up to date",
            "removed": "Those of an earlier export, for skills that are no longer in it",
            "withheld": "The skills left out, each with the limits that it would have lost",
            "refused": "A message for each folder that was left alone",
        },
    ),
    "A match": (
        Match,
        {"name": "The skill's", "description": "The skill's", "score": "Up to 1. Higher is closer"},
    ),
    "A strategy": (
        Stored,
        {
            "name": "Its name as a skill",
            "words": "The whole of it, as its author put it",
            "when": "The situation that calls it to mind",
            "conditions": "What must also hold",
            "do": "What to do",
            "note": "What to know of how it was taken in, such as that it may replace another",
        },
    ),
    "Advice": (
        Advice,
        {
            "text": "For the system prompt: strategies, questions and facts. Empty if none applies",
            "strategies": "Those that apply",
            "questions": "What to ask the user before a suspended strategy can go on",
            "requests": "What the building steps ask for",
            "why": "A ruling on each strategy that came near",
            "model_calls": "At most 3 for strategies, and 4 for facts",
            "facts": "Those that are in the text",
            "learned": "The facts that the last message gave",
            "forgotten": "The facts that the last message had erased",
        },
    ),
    "A fact": (
        Fact,
        {
            "id": "Its number",
            "text": "One sentence",
            "date": 'When it was said, in UTC, as `"2021-05-06"`',
            "scope": "Its labels",
            "author": '`"user"`, `"person"` if it was typed, or `"agent"` for a guess',
            "quote": "The user's own words",
        },
    ),
    "An earlier message": (
        EarlierMessage,
        {
            "role": '`"user"` or `"assistant"`',
            "text": "What it said, redacted",
            "excerpt": "The passage of it that was found",
            "date": "When it was said, in UTC",
            "conversation": "A digest, which is equal for the messages of one conversation",
        },
    ),
    "A ruling": (
        Ruling,
        {
            "name": "The strategy's",
            "outcome": 'Such as `"active"` or `"not triggered"`',
            "reason": "In words that may change",
        },
    ),
    "An evaluation": (
        Evaluation,
        {
            "verdict": '`"helps"`, `"harms"` or `"undecided"`',
            "effect": "The change in the share of tasks that succeed, from -1 to 1",
            "interval": "Its 95% interval",
            "p_value": "Two-sided",
            "tasks": "How many ran both ways",
            "successes": "How many of those succeeded with the skill, and without",
            "better": "The tasks that succeeded only with the skill",
            "worse": "Those that succeeded only without it",
            "more_tasks": "If undecided, about how many more would decide it four times in five",
            "cost_change": "For the average task, or `None` if the trial gives no cost",
            "cost_interval": "Its 95% interval, or `None`",
            "errors": "The failed trials. Their tasks are left out on both sides",
        },
    ),
    "A failed trial": (
        TrialError,
        {
            "task": "As you gave it",
            "with_skill": "Which of its two runs this was",
            "error": "What it raised, or what was wrong with what it returned",
        },
    ),
    "The tools of `mcp_tools`": (
        McpTools,
        {"suggested_read_only": "Those that their servers say change nothing. It is only a hint"},
    ),
}

SETTINGS = {
    "format": "This file's format. A newer one is refused",
    "read_only": "Globs of the tools that change nothing. Every other is a [write](safety.md)",
    "may_write": "Globs of the writes that Etude may make by itself",
    "redact": "Further regular expressions to [redact](privacy.md#redaction)",
    "retention_days": "After which data is [forgotten](privacy.md#retention). By default it stays",
    "holdout": "The share of conversations that [go without](evidence.md#holdout) each learned "
    "skill. At most 0.5",
    "audit": "In `act` mode, the share of conversations whose writes are left to the model, for "
    "an [audit](proxy.md#the-audit)",
    "limits": "For each tool, `per_hour` and `max.ARGUMENT`: see [limits](proxy.md#limits)",
    "embedder": 'For [recall](recall.md#the-embedder): a model, a folder, or `"none"`',
    "model": "For every role, as [`provider:name`](models.md#naming-a-model)",
    "models.agent": "The model that solves tasks",
    "models.learner": "The model that writes skills",
    "models.judge": "The model that says how episodes ended",
    "models.writer": "A [trained](training.md#using-the-writer) model that writes programs",
    "budget.task_calls": "Model calls for one `solve`",
    "budget.task_tokens": "Tokens for one `solve`",
    "budget.learning_calls": "Model calls for one `learn`",
    "budget.learning_tokens": "Tokens for one `learn`",
    "budget.prompt_tokens": "Episodes are shortened to this, in each question",
    "budget.window_tokens": "The agent's prompt. More is [paged](memory.md#long-conversations)",
    "budget.reply_tokens": "One turn of the agent. A longer reply is cut off, and not used",
    "budget.timeout_seconds": "For one model call, with its retries",
    "learning.forms": 'What is learned. `"program"` may be added',
    "learning.from_failures": "Whether a model draws lessons from failures too",
    "learning.episodes": "How many a model studies, for each form and scope. 0 studies none",
    "learning.trust_judge": "Whether a success that only [the judge](models.md#the-judge) vouches "
    "for may teach a pipeline that writes",
    "learning.facts": "Whether facts are sought in what users say, and `advise` keeps messages",
    "programs.seconds": "For one run, with the skills that it calls, less the tools' time",
    "programs.megabytes": "Memory for one run",
    "programs.calls": "Tool calls in one run",
    "programs.depth": "Nested function calls",
    "strategies.motivation": '`"low"`, `"normal"` or `"high"`: the '
    "[effort](strategies.md#motivation) that a goal gets",
    "prices.input": "Dollars for a million input tokens, for [savings](evidence.md#savings)",
    "prices.output": "The same for output. Give both or neither",
    "prices.cached_input": "The same for input that is read from the provider's prompt cache",
    "prices.cache_write": "The same for input that is written to that cache",
    "prices.model": "Your agent's model, if it is not Etude's. Its list prices are then used",
}

VARIABLES = {
    "ETUDE_LIBRARY": "The library, where none is named",
    "ETUDE_WORKDIR": "The working copy of a library in PostgreSQL",
    "ETUDE_MODEL": "The model, before `model` in `etude.toml`",
    "ETUDE_TOKEN": "What clients of `etude proxy` and `etude mcp --http` must send",
    "ETUDE_CHROMIUM": "The browser's program",
    "ETUDE_HOOK_SECONDS": "How long a hook may take",
}

ROUTES = {
    "GET /etude/health": "200, with `status` and `mode`. It needs no token",
    "GET /etude/metrics": "The metrics below, for Prometheus",
    "GET /etude/shadow": "In shadow mode, the counts and the latest turns",
    "POST /etude/outcome": "Takes `conversation`, `success` and maybe `scope`. Gives `episode`",
}

HEADERS = {
    "X-Etude-Scope": "Labels, as `project=shop,user=42`. Percent-encode a comma, a `%`, or "
    "anything but ASCII",
    "X-Etude-Conversation": "The conversation's id. Claude Code's and Codex's own serve too",
    "X-Etude-Outcome": "`success` or `failure`. It applies if the reply is whole and calls no tool",
    "X-Etude-Token": "The value of `ETUDE_TOKEN`, if that is set",
    "X-Etude-Skill": "In a reply that Etude made: the names of the skills, with commas between",
}

_SKILL = "name state form description author version scope support precision"
_DECISION = "name state version"
_FACT = "id text scope author superseded_by"


def _each(path: str, keys: str) -> str:
    return " ".join(f"{path}[].{key}" for key in keys.split())


JSON_KEYS = {
    "learn": f"{_each('skills', 'name state change support precision')} episodes problems refused "
    "suggested_read_only model.calls dry_run",
    "forecast": "runs turns saved_turns tokens saved_tokens precision wrong_writes "
    "money saved_money assumptions",
    "skills": _each("", f"{_SKILL} proposal suspended"),
    "show": f"{_SKILL} text files episodes verified_by",
    "episodes": _each("", "id task outcome scope date"),
    "recall": _each("", "name score description"),
    "lint": f"checked {_each('findings', 'skill rule level message')}",
    "solve": "status reason answer model_calls tokens messages episode",
    "run": f"result {_each('calls', 'name arguments result failed')}",
    "status": "problems waiting",
    "teach": _each("", "name state words when do"),
    "why": _each("rulings", "name outcome reason"),
    "facts": _each("", _FACT),
    "facts add": _FACT,
    "history": f"{_DECISION} {_each('versions', 'version status author created_at')}",
    "approve": _DECISION,
    "reject": _DECISION,
    "retire": _DECISION,
    "rollback": _DECISION,
    "evaluate": "verdict effect interval p_value tasks successes better worse more_tasks errors",
    "stats": f"net.turns net.tokens net.money {_each('skills', 'name uses successes failures')}",
    "add": "added revised unchanged warnings refused",
    "export": "written unchanged removed withheld refused",
    "curate": f"active active_after {_each('steps', 'step kind keeper retired reason')}",
    "copy": "skills versions episodes facts uses",
    "check": "sound",
    "pause": "paused changed",
    "resume": "paused changed",
    "forget": "episodes doubtful facts dry_run",
}
"""`[]` is each item of a list."""
