"""A session's chain as a tree in the terminal."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from rich.console import RenderableType
from rich.text import Text
from rich.tree import Tree

from evidence_schema.codec import to_text
from rehearing.report.escaping import one_line, printable
from rehearing.report.terminal import STYLES, labelled, line

_LONGEST = 240
_MOST_VERDICTS = 10


def chain_lines(chain: dict[str, Any], full: bool) -> Iterator[RenderableType]:
    drawing = _Drawing(full)
    yield drawing.session(chain)
    if drawing.left_out:
        yield line("Some of it is clipped; --full shows all.", "dim")


def local_time(stamp: str) -> str:
    return datetime.fromisoformat(stamp).astimezone().strftime("%Y-%m-%d %H:%M %Z")


class _Drawing:
    def __init__(self, full: bool) -> None:
        self.full = full
        self.left_out = False

    def session(self, chain: dict[str, Any]) -> Tree:
        tree = Tree(line(f"Session {chain['session_id']}", "bold"), guide_style="dim")
        success = {True: "task succeeded", False: "task failed"}.get(chain["success"])
        labels = {name: chain[name] for name in ("scene", "agent", "agent_version", "model", "prompt_version")}
        named = [f"{name.replace('_', ' ')} {value}" for name, value in labels.items() if value]
        tree.add(line(_joined(local_time(chain["time"]), chain["status"], success, *named)))
        facts = {
            "replay of": chain["replay_of"],
            "tier": chain["tier"] and "{tier} ({reason})".format_map(chain["tier"]),
            "note": chain["note"],
            "metadata": chain["metadata"] and to_text(chain["metadata"]),
            "prompt": chain["prompt"],
            "tools": ", ".join(chain["tools"] or ()),
        }
        for label, value in facts.items():
            self.add(tree, label, value)
        for turn in chain["turns"]:
            branch = tree.add(line(f"Turn {turn['turn']}", "bold"))
            for words in turn["user"]:
                self.add(branch, "user", words or "(empty)")
            for decision in turn["decisions"]:
                self.decision(branch, decision, chain)
        self.verdicts(tree.add(line("Verdicts" if chain["verdicts"] else "No run has judged it.", "bold")), chain)
        if chain["reviews"]:
            branch = tree.add(line("Reviews", "bold"))
            for review in chain["reviews"]:
                who = f"{review['choice']}, by {review['reviewer']}"
                node = branch.add(
                    line(_joined(who, local_time(review["reviewed_at"]), f"run {review['regression_id']}"))
                )
                self.add(node, "why", review["reason"])
        return tree

    def decision(self, turn: Tree, decision: dict[str, Any], chain: dict[str, Any]) -> None:
        about = _joined(
            chain["replay_of"] and f"at step {decision['step']}",
            *(decision[name] for name in ("agent", "model") if decision[name] != chain[name]),
            _figure(decision["input_tokens"], "tokens in"),
            _figure(decision["output_tokens"], "tokens out"),
            _figure(decision["latency_ms"], "ms"),
            decision["finish_reason"] not in ("stop", "tool_calls") and decision["finish_reason"],
        )
        node = turn.add(Text.assemble(f"Decision {decision['decision']}", (about and f"  {one_line(about)}", "dim")))
        self.add(node, "reasoning", decision["reasoning"])
        self.add(node, "says", decision["text"] or (None if decision["calls"] else "(nothing)"))
        for call in decision["calls"]:
            made = node.add(self.text("call", f"{call['tool']} {call['arguments']}"))
            if chain["replay_of"] and call["result"] is None:
                continue  # replay runs no tool, so nothing is missing
            label = _joined(
                "result" if call["status"] == "success" else call["status"], _figure(call["latency_ms"], "ms")
            )
            style = STYLES["error"] if call["status"] in ("error", "timeout") else "cyan"
            made.add(self.text(label, "(no result)" if call["result"] is None else call["result"] or "(empty)", style))
            problem = (part for part in (call["error_code"], call["error_message"]) if part != call["result"])
            self.add(made, "cause", _joined(*problem))

    def verdicts(self, branch: Tree, chain: dict[str, Any]) -> None:
        shown = chain["verdicts"] if self.full else chain["verdicts"][-_MOST_VERDICTS:]
        if earlier := len(chain["verdicts"]) - len(shown):
            self.left_out = True
            branch.add(line(f"{earlier:,} earlier", "dim"))
        for verdict in shown:
            about = (local_time(verdict["time"]), "{target} against {baseline}", "run {regression_id}")
            node = branch.add(labelled(verdict["verdict"], _joined(*(part.format_map(verdict) for part in about))))
            for found in verdict["findings"]:
                detail = _joined(found["code"], found["standing"])
                node.add(labelled(found["level"], f"{found['message']} ({detail})"))
            others = verdict["other_replay_ids"]
            replays = [("replay", verdict["replay_id"]), ("reference", verdict["reference_id"])]
            for label, key in replays + [("draws", key) for key in others if key != verdict["reference_id"]]:
                if key:  # never clipped: it is there to be copied
                    node.add(line(f"{label}: {key}", "dim"))

    def add(self, parent: Tree, label: str, text: str | None) -> None:
        if text:
            parent.add(self.text(label, text))

    def text(self, label: str, text: str, style: str = "cyan") -> Text:
        more = 0 if self.full else max(len(text) - _LONGEST, 0)
        self.left_out |= more > 0
        shown = printable(text.replace("\r\n", "\n")) if self.full else one_line(text[:_LONGEST])
        return Text.assemble((f"{label}: ", style), shown, (f"… ({more:,} more characters)" if more else "", "dim"))


def _figure(value: int | None, unit: str) -> str | None:
    return None if value is None else f"{value:,} {unit}"


def _joined(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)
