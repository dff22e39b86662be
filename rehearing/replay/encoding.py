"""A request in chat form as the body that one version's server gets."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from pydantic_core import PydanticSerializationError, to_json

from evidence_schema.codec import to_bytes
from rehearing.config.settings import Version
from rehearing.errors import UserError
from rehearing.judge.codes import Code
from rehearing.protocols.chat_form import NATIVE, Json, Untranslatable, member, objects, only, without
from rehearing.protocols.protocol import Protocol
from rehearing.protocols.registry import PROTOCOLS
from rehearing.replay.demands import Demands, is_foreign_turn
from rehearing.replay.faults import Fault

_NOT_SETTINGS = ("model", "messages", "input", "system", "tools", NATIVE)
_OUR_OWN = ("n", "logprobs", "top_logprobs")  # they ask for more of a reply, and do not shape it


@dataclass(frozen=True, slots=True)
class Encoded:
    """A request's body, the names of the settings in it, and of those that had to be left out."""

    body: bytes
    settings: tuple[str, ...]
    left_out: tuple[str, ...]


def encoded(request: Json, version: Version, demands: Demands) -> Encoded:
    """The version's own `params` are always sent. Recorded settings go only where their API or its like takes them."""
    protocol = PROTOCOLS[version.api]
    own = only(request, version.params)
    met = demands.met_by(request) | only(own, demands.refused_settings)
    if demands.streams:
        met.pop("n", None)  # a stream is read for its first choice
    uncarried = [] if protocol.settings is None else list(without(met, {*protocol.settings, *_NOT_SETTINGS}))
    try:
        # Without it, the reply would run on past the place where the agent acts.
        if "stop" in uncarried and met["stop"] and "stop" not in own:
            raise Untranslatable("the setting `stop`", protocol.name, 'To do without it, set omit = ["stop"].')
        with protocol.decoding("recorded request"):
            body = protocol.encode_request(met)
    except UserError as error:
        raise Fault(Code.REQUEST_REFUSED, str(error)) from None
    for name, value in only(own, uncarried).items():
        is_group = isinstance(value, dict) and "type" not in value  # of settings, as Ollama's `options`
        body[name] = body.get(name, {}) | value if is_group else value
    body = without(body, {*version.omit} - {*_NOT_SETTINGS, *(protocol.settings or ())})
    _hold_back_remote_tools(body, version)

    left_out = [*only(request, demands.refused_settings), *uncarried, *_foreign_settings(request, protocol)]
    left_out = [name for name in left_out if name not in own and name not in _OUR_OWN and name not in version.omit]
    if (protocol.settings is not None or not demands.takes_unknown_members) and _names_speakers(request):
        left_out.append("messages[].name")
    if not demands.thinks_in_foreign_turns and "thinking" in body and is_foreign_turn(met["messages"], protocol.name):
        del body["thinking"]
        left_out.append("thinking")
    if demands.streams:
        body |= protocol.streaming
    return Encoded(_serialised(body), tuple(without(body, _NOT_SETTINGS)), tuple(sorted(left_out)))


def _serialised(body: Json) -> bytes:
    """Each request repeats the whole history, and pydantic writes it several times as fast as the store's codec."""
    try:
        return to_json(body)
    except PydanticSerializationError:  # it refuses a lone surrogate, which a recording may hold
        return to_bytes(body)


def _foreign_settings(request: Json, protocol: Protocol) -> list[str]:
    """The recorded settings that only another API has."""
    others = [other for other in PROTOCOLS.values() if other is not protocol] if NATIVE in request else []
    return [name for other in others for name in only(member(request, NATIVE, other.name) or {}, other.own_settings)]


def _names_speakers(request: Json) -> bool:
    """Whether a message has a `name`, which only chat has. A result's is its tool's, and says nothing new."""
    return any(message.get("name") and message["role"] != "tool" for message in request["messages"])


def _hold_back_remote_tools(body: Json, version: Version) -> None:
    """A provider calls a remote MCP server by itself, so those tools would really run."""
    has_remote = "mcp_servers" in body or any(tool.get("type") == "mcp" for tool in objects(body.get("tools")))
    if has_remote and not any(fnmatchcase("mcp", pattern) for pattern in version.live_tools):
        raise Fault(
            Code.TOOL_HELD_BACK,
            "the request offers a remote MCP server, whose tools the provider would really run. "
            'Define them as functions in a `tools_file`, or let them run with live_tools = ["mcp"].',
        )
