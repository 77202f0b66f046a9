"""Claude Code transcripts, read in file order: parallel calls fork the chain of parents."""

from typing import Any

from etude.episodes.episode import Episode, ToolDefinition
from etude.episodes.harness import exit_code_in
from etude.episodes.log import Log
from etude.episodes.messages import add_reply, read_content
from etude.episodes.metadata import name_of, scope_of
from etude.episodes.readers.format import EventFormat
from etude.episodes.segmentation import TaskSplitter
from etude.episodes.tool_definitions import tools_in
from etude.episodes.transcript import OpenTurn
from etude.episodes.values import Malformed, Record, at, first, record_of, text_of

BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation")
MAX_OPEN_SUBAGENTS = 64
MAIN = ""


def _recognises(row: Record) -> bool:
    if row.get("type") in ("user", "assistant"):
        return isinstance(row.get("message"), dict)
    return row.get("type") in BOOKKEEPING and not row.keys().isdisjoint(
        ["leafUuid", "messageId", "sessionId"]
    )


class _Thread(TaskSplitter):
    """The main agent's conversation, or a subagent's."""

    reply: tuple[Any, OpenTurn] | None = None

    def add_assistant(self, message: Record) -> None:
        # One reply is written as a row a block, each with its id and the whole of its usage.
        id = message.get("id")
        if not (id and self.reply and self.reply[0] == id):
            self.reply = id, self.transcript.add("assistant")
        add_reply(self.transcript, self.reply[1], message)

    def add_user(self, row: Record, content: Any) -> None:
        listed = content if isinstance(content, list) else [{"text": text_of(content)}]
        blocks = [record_of(block, "a block of content") for block in listed]
        results = [block for block in blocks if block.get("type") == "tool_result"]
        for block in results:
            failed = True if block.get("is_error") else None
            call = self.transcript.answer(block.get("tool_use_id"), block.get("content"), failed)
            if call and call.name == "Bash" and block.get("is_error") is False:
                call.failed = bool(exit_code_in(call.result or ""))  # output may quote an error
        rest = [block for block in blocks if block.get("type") != "tool_result"]
        if not (parts := read_content(self.transcript, rest)):
            return
        self.reply = None
        if row.get("isMeta") or row.get("isCompactSummary"):
            self.transcript.add("system", "\n".join(parts))
            return
        # A slash command that expands to a prompt starts this way; one like /compact does not.
        if parts[0].startswith("<command-message>") and self.transcript.last_reply:
            self.cut()
        self.hear(parts, row.get("timestamp"))


class _Reader:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._threads: dict[str, _Thread] = {}
        self._sidechains: dict[str, str] = {}
        self._last_sidechain = "sidechain"
        self._scope: dict[str, str] = {}
        self._session: str | None = None
        self._seen: set[int] = set()
        self._tools: dict[str, tuple[ToolDefinition, ...]] = {}

    def add(self, row: Record) -> list[Episode]:
        kind, key = row.get("type"), self._thread_of(row)
        if kind == "api-request-shape":
            self._tools[key] = tools_in(row.get("shape"))
        if kind not in ("user", "assistant", "attachment") or self._is_repeat(row):
            return []
        session = name_of(first(row, "sessionId", "session_id"))
        is_root = key == MAIN and kind == "user" and not row.get("parentUuid")
        finished = self.finish() if is_root and session not in (None, self._session) else []
        self._session = self._session or session
        # `cwd` follows the shell around, so the first one is the project.
        self._scope = self._scope or scope_of(cwd=row.get("cwd"))
        if key not in self._threads:
            self._threads[key] = _Thread(self._log, cuts=key == MAIN)
        thread = self._threads.pop(key)
        self._threads[key] = thread  # The least recently used now comes first
        thread.facts = {"scope": self._scope, "conversation": self._session}
        thread.transcript.offer(self._tools.pop(key, ()))
        try:
            self._add_row(thread, row)
        except Malformed as cause:
            self._log.fault(self._log.entry.line, str(cause))
        if len(self._threads) > MAX_OPEN_SUBAGENTS:
            oldest = next(other for other in self._threads if other != MAIN)
            finished += self._threads.pop(oldest).finish()
        return finished + thread.take()

    def finish(self) -> list[Episode]:
        main_first = sorted(self._threads, key=lambda key: key != MAIN)
        threads = [self._threads.pop(key) for key in main_first]
        self._scope, self._session, self._sidechains = {}, None, {}
        return [episode for thread in threads for episode in thread.finish()]

    def _add_row(self, thread: _Thread, row: Record) -> None:
        if row["type"] == "attachment":
            queued = row.get("attachment")  # what the person typed while the agent worked
            by_person = at(queued, "origin", "kind") in (None, "human") and not at(queued, "isMeta")
            if at(queued, "commandMode") == "prompt" and by_person:
                thread.transcript.say("user", text_of(at(queued, "prompt")))
            return
        message = record_of(row.get("message"), "`message`")
        if message.get("content") is None:
            raise Malformed("the message has no `content`")
        thread.note(row.get("timestamp"))
        if row["type"] == "user":
            thread.add_user(row, message["content"])
        elif row.get("isApiErrorMessage") or message.get("model") == "<synthetic>":
            self._log.left_out["notices that the harness wrote in the model's name"] += 1
        else:
            thread.add_assistant(message)

    def _thread_of(self, row: Record) -> str:
        """Return the key of the conversation that a row belongs to: the main one, or a subagent's.

        Older versions interleave subagents in the main file, linked only by their parents.
        """
        if not row.get("isSidechain"):
            return str(row.get("parent_tool_use_id") or MAIN)
        if agent := row.get("agentId"):
            return str(agent)
        uuid = str(row.get("uuid"))
        if parent := row.get("parentUuid") or row.get("logicalParentUuid"):
            key = self._sidechains.get(str(parent), self._last_sidechain)
        else:
            key = uuid
        self._sidechains[uuid] = self._last_sidechain = key
        return key

    def _is_repeat(self, row: Record) -> bool:
        """Return whether the row was seen before. Resuming a conversation can write it again."""
        mark = hash(repr([row.get("uuid"), at(row, "message", "content") or row.get("attachment")]))
        if repeated := bool(row.get("uuid")) and mark in self._seen:
            self._log.left_out["repeated rows"] += 1
        self._seen.add(mark)
        return repeated


CLAUDE_CODE = EventFormat("claude-code", _recognises, _Reader)
