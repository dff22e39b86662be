"""Tools and arguments that a version calls by other names than the recording does.

A request goes out under the new names, and its reply is judged and stored under the recorded ones.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evidence_schema.codec import json_object, to_text
from evidence_schema.messages import Message, RawCall, RawTool, Tool, tools_by_name
from evidence_schema.records import Session


@dataclass(frozen=True, slots=True)
class Renames:
    """One direction of a renaming: from each tool's name to its other name, and by tool the same for its arguments."""

    tools: Mapping[str, str]
    arguments: Mapping[str, Mapping[str, str]]

    @classmethod
    def for_session(cls, configured: Mapping[str, str], session: Session) -> Renames:
        """A version's `renames`, less those that the session was recorded with already."""
        known: dict[str, set[str]] = {}
        for decision in session.decisions if configured else ():
            for name, definition in tools_by_name(decision.tools).items():
                known.setdefault(name, set()).update(definition.parameters.get("properties", ()))
            for call in decision.output.calls:
                known.setdefault(call.name, set()).update(json_object(call.arguments) or ())
        of_tools = {old: new for old, new in configured.items() if "." not in old or old in known}
        tools = {old: new for old, new in of_tools.items() if old in known or new not in known}
        arguments: dict[str, dict[str, str]] = {}
        for path in configured.keys() - of_tools.keys():
            tool, _, old = path.rpartition(".")
            tool = tool if tool in tools else of_tools.get(tool, tool)
            if old in known.get(tool, ()) or configured[path] not in known.get(tool, ()):
                arguments.setdefault(tool, {})[old] = configured[path]
        return cls(tools, arguments)

    def __bool__(self) -> bool:
        return bool(self.tools or self.arguments)

    def back(self) -> Renames:
        """The other direction. An old name that the model still uses is marked, so that it cannot pass for the new."""
        arguments = {self.tools.get(tool, tool): _inverted(names) for tool, names in self.arguments.items()}
        return Renames(_inverted(self.tools), arguments)

    def message(self, message: Message) -> Message:
        """The message with its calls renamed, or the result of a renamed tool with that name."""
        if message.calls:
            return Message(
                message.raw
                | {"tool_calls": [self._call(call.raw, call.name, call.arguments) for call in message.calls]}
            )
        name = str(message.raw.get("name"))
        if message.role == "tool" and name in self.tools:
            return Message(message.raw | {"name": self.tools[name]})
        return message

    def definitions(self, tools: list[RawTool]) -> list[RawTool]:
        """The tool definitions under the other names."""
        return [self._definition(Tool(raw)) if "function" in raw else raw for raw in tools]

    def request(self, request: dict[str, Any]) -> dict[str, Any]:
        """A chat request under the other names."""
        renamed = request | {"messages": [self.message(Message(raw)).raw for raw in request["messages"]]}
        if tools := request.get("tools"):
            renamed["tools"] = self.definitions(tools)
        if isinstance(choice := request.get("tool_choice"), dict) and "function" in choice:
            renamed["tool_choice"] = self._definition(Tool(choice))
        return renamed

    def _call(self, raw: RawCall, name: str, text: str) -> RawCall:
        names, arguments = self.arguments.get(name, {}), json_object(text)
        if arguments and names.keys() & arguments.keys():
            text = to_text({names.get(key, key): value for key, value in arguments.items()})
        return raw | {"function": raw["function"] | {"name": self.tools.get(name, name), "arguments": text}}

    def _definition(self, tool: Tool) -> RawTool:
        function = tool.raw["function"] | {"name": self.tools.get(tool.name, tool.name)}
        if (names := self.arguments.get(tool.name)) and (schema := dict(tool.parameters)):
            if isinstance(schema.get("properties"), dict):
                schema["properties"] = {names.get(key, key): each for key, each in schema["properties"].items()}
            if isinstance(schema.get("required"), list):
                schema["required"] = [names.get(key, key) for key in schema["required"]]
            function["parameters"] = schema
        return tool.raw | {"function": function}


def _inverted(names: Mapping[str, str]) -> dict[str, str]:
    return {old: f"{old}_by_its_old_name" for old in names} | {new: old for old, new in names.items()}
