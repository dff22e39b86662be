"""Rebuilding sessions from SQLite files with `request_session` or `task_scene` tables.

Those keep summaries and no messages. What is known to be cut or missing makes the session incomplete.
"""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any

from evidence_schema.codec import unquoted
from evidence_schema.messages import Message, RawMessage
from evidence_schema.records import Session, ToolCall
from evidence_schema.sessions.foreign_files import Entry, Row, entries
from rehearing.conversation.building import message_problem
from rehearing.conversation.events import token_count
from rehearing.ingest.importers.records import Complain, first_of, reported, time_in
from rehearing.ingest.importers.session_lines import from_line
from rehearing.protocols.chat_form import function_call

NAME = "SQLite files with request_session or task_scene tables"
_CUT_MARK = re.compile(
    r"[\[(（<【….]\s*(truncated|已?被?截断)[^\n]{0,30}\s*$|\"(is_)?truncated\": ?true", re.IGNORECASE
)
_SUMMARY_LENGTH = 2000
_SNAPSHOT_LENGTHS = {"system": 1500, "tool": 1000}
_LONGEST_LITERAL = 2_000_000
_FAILURES = ("error", "err", "fail", "failed", "failure", "exception", "timeout", "失败", "异常", "超时")
_ANSWERS = ("final", "answer", "final_answer", "final_response", "response")


@dataclass(slots=True)
class _Draft:
    """A session being rebuilt, and what is known to be missing from it."""

    messages: list[RawMessage]
    calls: list[Row] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)

    def add_calls(self, rows: list[Row], reasoning: str = "") -> None:
        made, results = [], []
        for row in rows:
            self.calls.append(row)
            key, name = f"call_{len(self.calls)}", row["tool_name"]
            arguments = first_of(row, ("input_params", "args_json"))
            made.append(function_call(key, name, arguments))
            if (result := _result(row)) is not None:
                results.append({"role": "tool", "tool_call_id": key, "content": result})
                if _is_cut(row, result):
                    self.gaps.append(f"the result of call {len(self.calls)} ({name}) is a truncated summary")
        thought = {"reasoning_content": reasoning} if reasoning else {}
        self.messages += [{"role": "assistant", "content": None, **thought, "tool_calls": made}, *results]

    def session(self, line: Row, answer: Any, time: datetime) -> Session:
        if answer:
            self.messages.append({"role": "assistant", "content": str(answer)})
        elif not self.calls:
            self.gaps.append("neither a call nor the final response was kept")
        if not any(message["role"] == "user" and message.get("content") for message in self.messages):
            self.gaps.append("the user's input was not kept")
        session = from_line({k: v for k, v in line.items() if v not in (None, [])} | {"messages": self.messages}, time)
        for call, row in zip(session.calls[len(session.calls) - len(self.calls) :], self.calls, strict=True):
            _add_outcome(call, row)
        if self.gaps:
            session.status, session.note = "incomplete", "; ".join(self.gaps)
        return session


def sessions(path: Path, name: str, now: datetime, complain: Complain) -> Iterator[tuple[str, Session]]:
    """The sessions of the SQLite file, each with its table and key as its place."""
    for entry in entries(path):
        place = f"{name}:{entry.table}[{entry.key}]"
        with reported(place, complain):
            rebuilt = [_request(entry, now)] if entry.table == "request_session" else _scene(entry, now)
            yield from ((place, session) for session in rebuilt)


def _request(entry: Entry, now: datetime) -> Session:
    head, snapshots = dict(entry.head), entry.decisions
    draft = _opening(head.pop("user_input", None), snapshots[0].get("prompt_snapshot") if snapshots else None)
    earlier = sum(message["role"] == "assistant" for message in draft.messages)
    linked = {row["call_id"] for row in snapshots if row.get("call_id")}
    groups: list[list[Row]] = []
    for row in sorted(entry.calls, key=lambda row: int(row.get("call_order") or 0)):
        # A snapshot is taken before each decision, so a call with none of its own shares the decision before it.
        if groups and (row.get("call_id") not in linked if linked else len(snapshots) == 1):
            groups[-1].append(row)
        else:
            groups.append([row])
    for group in groups:
        draft.add_calls(group)
    answer, model = head.pop("final_response", None), head.pop("model_name", None)
    temperature = snapshots[0].get("temperature") if snapshots else None
    line = head | {"id": entry.key, "session_id": None, "model": model, "temperature": temperature}
    session = draft.session(line | {"past_verdicts": entry.verdicts}, answer, time_in(head) or now)
    for decision, row in zip(session.decisions[earlier:], snapshots, strict=False):
        if row.get("input_tokens") != len(str(row.get("prompt_snapshot"))):  # else it counts characters
            decision.input_tokens = token_count(row, "input_tokens")
        decision.output_tokens = token_count(row, "output_tokens")
    if draft.gaps and snapshots:
        session.metadata["snapshots"] = snapshots
    return session


def _opening(user_input: Any, snapshot: Any) -> _Draft:
    messages = unquoted(snapshot)
    if isinstance(messages, str) and len(messages) < _LONGEST_LITERAL:
        try:
            messages = ast.literal_eval(messages)  # as `str(messages)` wrote it
            messages = unquoted(json.dumps(messages))
        except ValueError, TypeError, SyntaxError, RecursionError, MemoryError:
            messages = None
    if isinstance(messages, list) and not any(map(message_problem, messages)):
        asked = max((i + 1 for i, message in enumerate(messages) if message["role"] == "user"), default=0)
        draft = _Draft(messages[:asked] if asked else [*messages, {"role": "user", "content": user_input}])
        for role, text in ((message.role, message.text) for message in map(Message, draft.messages)):
            if role in _SNAPSHOT_LENGTHS and (len(text) == _SNAPSHOT_LENGTHS[role] or _CUT_MARK.search(text)):
                draft.gaps.append(f"a {role} message in prompt_snapshot is truncated")
        return draft
    draft = _Draft([{"role": "user", "content": user_input or ""}])
    if snapshot and snapshot != user_input:
        draft.gaps.append("prompt_snapshot is truncated or is not a list of messages, so the prompt is not known")
    return draft


def _scene(entry: Entry, now: datetime) -> list[Session]:
    """One session for each trace of the scene."""
    traces = list(dict.fromkeys(row.get("trace_id") for row in entry.calls + entry.decisions)) or [None]
    return [_trace(entry, trace, entry.key if trace == traces[0] else f"{entry.key}-{trace}", now) for trace in traces]


def _trace(entry: Entry, trace: Any, key: str, now: datetime) -> Session:
    head = dict(entry.head)
    calls, thoughts, verdicts = (
        [row for row in rows if trace is None or row.get("trace_id") in (trace, None)]
        for rows in (entry.calls, entry.decisions, entry.verdicts)
    )
    draft = _Draft([{"role": "user", "content": head.pop("init_input", None) or ""}])
    before: dict[Any, list[Any]] = {}
    answer, others = None, []
    steps = {_step(row) for row in calls}
    for row in thoughts:
        kind, related = str(row.get("reasoning_type")).lower(), row.get("related_tool_call")
        step = related if related in steps else _step(row)
        if kind in _ANSWERS:
            answer = row.get("content")
        elif kind != "observation" and step in steps:
            before.setdefault(step, []).append(row.get("content"))
        else:
            others.append(row)
    for step, group in groupby(sorted(calls, key=_step), key=_step):
        rows = list(group)
        texts = before.get(step, []) + [row.get("reasoning_summary") for row in rows]
        draft.add_calls(rows, "\n".join(dict.fromkeys(str(text) for text in texts if text)))
    description = head.pop("task_desc", None)
    labels = {"id": key, "scene": head.pop("scene_name", None), "model": head.pop("model_name", None)}
    line = head | labels | {"trace_id": trace, "past_verdicts": verdicts, "other_reasoning": others}
    session = draft.session(line, answer, time_in(head) or now)
    session.description = str(description) if description else None
    return session


def _step(row: Row) -> int:
    return int(row.get("step_no") or 0)


def _result(row: Row) -> str | None:
    result = row.get("output_summary", row.get("result_json"))
    if result in (None, "", "null", "{}") and _has_failed(row):
        return f"Error: {first_of(row, ('error_message', 'err_msg')) or row['status']}"
    return None if result is None else str(result)


def _has_failed(row: Row) -> bool:
    return str(row.get("status")).lower() in _FAILURES


def _is_cut(row: Row, result: str) -> bool:
    size = row.get("output_raw_size")
    if _CUT_MARK.search(result[-200:]) or (row.get("result_json") and result[0] in "{[" and unquoted(result) is result):
        return True
    if isinstance(size, int) and row.get("output_summary") is not None:
        return size > len(result.encode())
    return len(result) == _SUMMARY_LENGTH


def _add_outcome(call: ToolCall, row: Row) -> None:
    latency = first_of(row, ("latency_ms", "cost_ms"))
    call.latency_ms = round(latency) if isinstance(latency, int | float) and 0 <= latency < 2**31 else None
    call.time = time_in(row)
    if _has_failed(row):
        call.status, call.raised = "timeout" if str(row["status"]).lower() in ("timeout", "超时") else "error", True
        message, code = first_of(row, ("error_message", "err_msg")), first_of(row, ("error_code", "err_code"))
        call.error_message = call.error_message if message is None else str(message)
        call.error_code = call.error_code if code is None else str(code)
