"""Reading `rehearing.toml`."""

import os
import re
import tomllib
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from rehearing.config.validation import suggestion, validated
from rehearing.conversation.masking import Privacy
from rehearing.errors import UserError
from rehearing.files import read_text
from rehearing.judge.rules import Policy, Rules, Scene
from rehearing.protocols.registry import PROTOCOLS

if TYPE_CHECKING:
    from rehearing.config.scene_files import WrittenScene
    from rehearing.judge.judge import Judge

CONFIG_NAME = "rehearing.toml"
VARIABLE = re.compile(r"\$\{(\w+)\}")
_OWN_KEYS = {"model", "messages", "input", "tools", "stream", "stream_options", "n"}


def expanded(text: str) -> str:
    """The text with each `${NAME}` taken from the environment. Done at use, so that no secret is kept."""

    def value(match: re.Match[str]) -> str:
        if not os.environ.get(match[1]):
            raise UserError(f"The environment variable {match[1]} is not set; the config needs it.")
        return os.environ[match[1]]

    return VARIABLE.sub(value, text)


def _http_url(url: str) -> str:
    if "${" not in url and (urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname):
        raise ValueError("write it like http://localhost:11434/v1")
    return url


def _settings(params: dict[str, Any]) -> dict[str, Any]:
    if own := _OWN_KEYS.intersection(params):
        raise ValueError(f"`{min(own)}` is set by replay itself; leave it out")
    return params


def _api(name: str) -> str:
    if name not in PROTOCOLS:
        raise ValueError(f"use one of {', '.join(PROTOCOLS)}")
    return name


def _header_names(headers: dict[str, str]) -> dict[str, str]:
    if not all(re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) for name in headers):
        raise ValueError('write each as name = "value", with no space or colon in the name')
    return headers


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("give the name of an environment variable, not the key itself")
    return name


def _dotted(given: Any) -> Any:
    """TOML reads `refund.amount = "sum"`, without quotes around the key, as a table."""
    if not isinstance(given, dict):
        return given
    tables = {tool: names for tool, names in given.items() if isinstance(names, dict)}
    arguments = {f"{tool}.{old}": new for tool, names in tables.items() for old, new in names.items()}
    return {old: new for old, new in given.items() if old not in tables} | arguments


def _renames(renames: dict[str, str]) -> dict[str, str]:
    if not all(old.strip(".") == old != "" and new for old, new in renames.items()):
        raise ValueError('write each as old_tool = "new_tool" or "old_tool.old_argument" = "new_argument"')
    new_names = [(old.rpartition(".")[0], new) for old, new in renames.items()]
    if twice := next((new for tool, new in new_names if new_names.count((tool, new)) > 1), None):
        raise ValueError(f"two names become `{twice}`, so its calls could not be told apart")
    return renames


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Price(Section):
    """What a million tokens cost, in any one currency."""

    input: float = Field(ge=0, allow_inf_nan=False)
    output: float = Field(ge=0, allow_inf_nan=False)

    def of(self, input_tokens: float, output_tokens: float) -> float:
        """What so many tokens cost."""
        return (self.input * input_tokens + self.output * output_tokens) / 1e6


class Version(Section):
    """A model with its endpoint, prompt, tools and agent code, as configured."""

    model: str = Field(min_length=1, description="The model's name at the endpoint.")
    base_url: Annotated[str, AfterValidator(_http_url)] | None = Field(
        default=None,
        description="The endpoint, with any query. A baseline without one is known only by its recordings.",
    )
    api: Annotated[str, AfterValidator(_api)] = Field(
        default="chat", description=f"The [API](apis.md) to ask it by: {', '.join(PROTOCOLS)}."
    )
    headers: Annotated[dict[str, str], AfterValidator(_header_names)] = Field(
        default={}, repr=False, description='Sent with each request, such as `{ api-key = "${AZURE_KEY}" }`.'
    )
    stream: bool = Field(default=False, description="Ask for each reply as a stream, for a model that needs one.")
    api_key_env: Annotated[str, AfterValidator(_variable_name)] | None = Field(
        default=None, description="The environment variable that holds the key. Without it, no key is sent."
    )
    prompt_file: Path | None = Field(default=None, description="Replaces the first system or developer message.")
    prompt_version: str | None = Field(default=None, description="A label for the prompt.")
    tools_file: Path | None = Field(
        default=None, description="A JSON list of tool definitions, in place of the recorded."
    )
    renames: Annotated[dict[str, str], BeforeValidator(_dotted), AfterValidator(_renames)] = Field(
        default={}, description='New names for recorded ones: `{ refund = "pay_back", "refund.amount" = "sum" }`.'
    )
    price: Price | None = Field(default=None, description="Of a million tokens: `{ input = 0.40, output = 1.60 }`.")
    agent: str | None = Field(default=None, description="Test only this agent's sessions and decisions.")
    params: Annotated[dict[str, Any], AfterValidator(_settings)] = Field(
        default={}, description="Request settings, such as `temperature`, on top of the recorded ones."
    )
    omit: tuple[str, ...] = Field(default=(), description="Recorded settings to leave out, such as `seed`.")
    call_ids: Literal["recorded", "mistral", "kimi"] = Field(
        default="recorded", description="The style of call ids in requests. `mistral` also makes them unique."
    )
    concurrency: int | None = Field(
        default=None, ge=1, le=512, description="Sessions at once. By default, what suits the kind of server."
    )
    callable: str | None = Field(
        default=None, pattern=r"^.+:\w+$", description="Your agent, as `module:function` or `file.py:function`."
    )
    python: str | None = Field(default=None, description="The interpreter that it runs in, if not Rehearing's own.")
    agent_version: str | None = Field(default=None, description="A label for its code. By default, its file's hash.")
    live_tools: tuple[str, ...] = Field(default=(), description="Its tools that may really run.")
    session_timeout: float = Field(default=120, gt=0, description="Seconds of its own time in one session.")
    timeout: float = Field(default=300, gt=0, description="Seconds to wait for one reply.")


class ChatTarget(Section):
    url: str = Field(repr=False, description="An Apprise URL, or a service's own webhook address.")
    language: Literal["en", "zh"] = Field(default="en", description="`zh` is Simplified Chinese.")
    bad_news_only: bool = Field(default=False, description="Say nothing of a run that is ok.")
    values: bool = Field(default=False, description="Include recorded values, session ids and the cause of a crash.")

    @model_validator(mode="before")
    @classmethod
    def _from_url(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"url": given}


class ReaderSettings(Section):
    """Which model reads what changed answers mean."""

    version: str | None = Field(default=None, description="The version whose model reads. By default, the baseline.")
    enabled: bool = Field(default=True, description="With `false`, only calls and figures are judged.")


class Config(Section):
    database: str = Field(default="sqlite:///.rehearing/evidence.db", description="A SQLite or Postgres URL.")
    baseline: str | None = Field(default=None, description="The version in use.")
    targets: tuple[str, ...] = Field(default=(), description="What the weekly run tests. None: the baseline itself.")
    policy: Policy = Field(default="default", description="`strict` fails any changed sequence of tools.")
    sample: int = Field(default=20, ge=0, description="How many P2 sessions a run adds to P0 and P1.")
    max_requests: int | None = Field(
        default=None, ge=1, description="For each target of a run. By default ten a decision, and at least 1,000."
    )
    max_tokens: int | None = Field(default=None, ge=1, description="The same for tokens, with the reader's.")
    max_cost: float | None = Field(
        default=None, gt=0, description="The same for money. Each version that is asked needs a `price`."
    )
    dask: str | None = Field(default=None, min_length=1, description="A Dask scheduler to replay on: tcp://host:8786.")
    versions: dict[str, Version] = {}
    tools: Rules = Rules()
    reader: ReaderSettings = ReaderSettings()
    privacy: Privacy = Privacy()
    scene_files: tuple[str, ...] = Field(
        default=("scenes.*", "scenes/**/*"), description="Patterns for the JSON and YAML files that hold scenes."
    )
    own_scenes: dict[str, Scene] = Field(default={}, alias="scenes")
    notify: dict[str, ChatTarget] = Field(default={}, repr=False)
    path: Path = Field(exclude=True)

    @model_validator(mode="after")
    def _check_names(self) -> Config:
        for name in filter(None, (self.baseline, *self.targets)):
            self.version(name)
        if (reader := self.reader.version) and self.version(reader).base_url is None and self.reader.enabled:
            raise ValueError(f"reader.version: versions.{reader} has no `base_url`, so it cannot read")
        for pattern in self.tools.refusals or ():
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"tools.refusals: {pattern!r} is not a regular expression: {error}") from None
        return self

    def version(self, name: str) -> Version:
        if name not in self.versions:
            cure = suggestion(name, self.versions) if self.versions else "`rehearing init` writes a config."
            raise UserError(f"{self.path} has no [versions.{name}]. {cure}")
        return self.versions[name]

    @cached_property
    def written(self) -> dict[str, WrittenScene]:
        """Read only when needed, so that a mistake in a scene file stops no recording or import."""
        from rehearing.config.scene_files import scenes_under

        return scenes_under(self.folder, self.scene_files)

    @cached_property
    def scenes(self) -> dict[str, Scene]:
        written = {name: scene.rules() for name, scene in self.written.items()}
        return written | {name: own.joined(written.get(name)) for name, own in self.own_scenes.items()}

    @cached_property
    def judge(self) -> Judge:
        """The judge that these settings make. The recorder reads the config too, and should not have to load it."""
        from rehearing.config.check_files import load_checks
        from rehearing.judge.judge import Judge

        named = (expected.check for scene in self.scenes.values() for expected in (scene.hard, scene.soft))
        checks = load_checks(self.folder, filter(None, named))
        return Judge(self.tools, self.policy, self.scenes, self.reader.enabled and self.policy != "strict", checks)

    @property
    def reader_name(self) -> str | None:
        """The version that reads. None if meaning is not read, or there is no model to ask."""
        name = self.reader.version or self.baseline
        can_read = name and self.reader.enabled and self.policy != "strict" and self.version(name).base_url
        return name if can_read else None

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def home(self) -> Path:
        """Where Rehearing keeps its own files."""
        return self.folder / ".rehearing"

    @cached_property
    def database_url(self) -> str:
        given = os.environ.get("REHEARING_DATABASE_URL")
        url = given or expanded(self.database)
        if not url.startswith("sqlite:///") or url == "sqlite:///:memory:":
            return url
        # A path in the environment is relative to where it was typed.
        return f"sqlite:///{(Path.cwd() if given else self.folder) / Path(url[10:]).expanduser()}"


def load_config(path: str | Path | None = None) -> Config:
    """The named file, else `rehearing.toml` in the working folder, else the defaults."""
    file = Path(path or CONFIG_NAME).expanduser().absolute()
    return parse_config(read_text(file) if path or file.exists() else "", file)


def parse_config(text: str, file: Path) -> Config:
    try:
        data = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file} is not valid TOML: {error}.") from None
    return validated(Config, data | {"path": file}, str(file))
