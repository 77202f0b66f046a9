"""Scripted transcripts of coding agents.

A step is (command, output, exit status), a `tool` call, EDIT, or what the person says.
"""

import json
from itertools import count

EDIT = "edit"
_numbers = count(1)


def ok(command, output="done"):
    return command, output, 0


def bad(command, output, status=1):
    return command, output, status


def tool(name, error=None, **arguments):
    return {"name": name, "arguments": arguments, "error": error}


def claude_code(folder, steps, project="/work/shop", day=1):
    number, rows = next(_numbers), []

    def row(kind, content):
        rows.append(
            {
                "type": kind,
                "uuid": f"{number}-{len(rows)}",
                "parentUuid": rows[-1]["uuid"] if rows else None,
                "sessionId": f"session-{number}",
                "timestamp": f"2026-03-{day:02}T10:{len(rows):02}:00Z",
                "cwd": project,
                "message": {"id": f"m{len(rows)}", "role": kind, "content": content},
            }
        )

    row("user", f"Fix bug {number} in the cart")
    for index, step in enumerate(steps):
        if step == EDIT:
            name, arguments, output, status = "Edit", {"file_path": "cart.py"}, "Updated.", 0
        elif isinstance(step, dict):
            name, arguments, status = step["name"], step["arguments"], bool(step["error"])
            output = f"<tool_use_error>{step['error']}</tool_use_error>" if status else "Done."
        elif isinstance(step, str):
            row("assistant", [{"type": "text", "text": "That failed."}])
            row("user", step)
            continue
        else:
            name, arguments, (_, output, status) = "Bash", {"command": step[0]}, step
        row(
            "assistant", [{"type": "tool_use", "id": f"t{index}", "name": name, "input": arguments}]
        )
        result = {
            "content": f"Exit code {status}\n{output}" if status and name == "Bash" else output
        }
        result |= {"type": "tool_result", "tool_use_id": f"t{index}", "is_error": bool(status)}
        row("user", [result])
    row("assistant", [{"type": "text", "text": "Done."}])
    return _write(folder / f"session-{number}.jsonl", rows)


def codex(folder, steps, project="/work/shop"):
    number = next(_numbers)
    words = [{"type": "input_text", "text": f"Add feature {number} to the checkout"}]
    items = [{"type": "message", "role": "user", "content": words}]
    for index, step in enumerate(steps):
        id = {"call_id": f"c{index}"}
        if step == EDIT:
            items.append(id | {"type": "custom_tool_call", "name": "apply_patch", "input": "***"})
            items.append(id | {"type": "custom_tool_call_output", "output": "Done"})
            continue
        arguments = json.dumps({"cmd": step[0], "workdir": project})
        head = f"Chunk ID: {number}\nWall time: 0.{number} seconds\n"
        output = f"{head}Process exited with code {step[2]}\nOutput:\n{step[1]}"
        items.append(id | {"type": "function_call", "name": "exec_command", "arguments": arguments})
        items.append(id | {"type": "function_call_output", "output": output})
    rows = [{"type": "session_meta", "payload": {"id": f"rollout-{number}", "cwd": project}}]
    rows += [{"type": "response_item", "payload": item} for item in items]
    stamped = [{"timestamp": "2026-03-02T10:00:00Z"} | row for row in rows]
    return _write(folder / f"rollout-{number}.jsonl", stamped)


def _write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path
