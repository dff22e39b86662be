"""Getting one message to one chat URL through Apprise. No error or log line holds the URL."""

import logging
import time
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, quote, urlsplit

from rehearing.config.settings import expanded
from rehearing.errors import UserError
from rehearing.report.chat.message import Message

if TYPE_CHECKING:
    from apprise import NotifyBase

PAUSES = (2.0, 8.0)  # seconds before each further try
TIMEOUT = 20.0  # for a whole try; Apprise gives a silent socket 4 seconds
_TITLE_MARKUP = len("<b></b><br />\r\n")  # the most that Apprise adds when it joins title and body


def services(url: str) -> list[NotifyBase]:
    """The services behind a chat URL. One that Apprise cannot read raises `UserError`."""
    import apprise

    for name in ("apprise", "urllib3.connectionpool", "urllib3.connection"):  # each prints tokens
        logging.getLogger(name).disabled = True
    address, found = expanded(url).strip(), apprise.Apprise()
    try:
        is_valid = found.add(_as_apprise(address))
    except ValueError:
        is_valid = False
    if not is_valid:
        raise UserError("It is not a webhook address or a complete Apprise URL; docs/chat.md lists the forms.")
    return list(found)


def deliver(url: str, message: Message) -> None:
    """Send the message, cut to what each service takes, in up to three tries."""
    failed = [service for service in services(url) if not _delivered(service, message)]
    if failed:
        raise UserError(
            f"{failed[0].service_name} refused the message or did not answer, in {len(PAUSES) + 1} tries. "
            "Check the URL and the network, then try `rehearing doctor --send`."
        )


def _as_apprise(url: str) -> str:
    """Apprise reads most services' own webhook addresses, but not Feishu's or DingTalk's."""
    parts = urlsplit(url)
    if parts.hostname == "open.feishu.cn" and parts.path.startswith("/open-apis/bot/v2/hook/"):
        return "feishu://" + parts.path.removeprefix("/open-apis/bot/v2/hook/").strip("/")
    if parts.hostname == "oapi.dingtalk.com" and parts.path.rstrip("/") == "/robot/send":
        query = {key: quote(values[0], safe="") for key, values in parse_qs(parts.query).items()}
        secret = f"{query['secret']}@" if "secret" in query else ""
        return f"dingtalk://{secret}{query.get('access_token', '')}"
    return url


def _delivered(service: NotifyBase, message: Message) -> bool:
    from apprise import Apprise, NotifyFormat, OverflowMode
    from apprise.conversion import convert_between

    # The URL's own options could split the message, multiply the tries or call a failure a success.
    service.overflow_mode, service.retry, service.optional = OverflowMode.UPSTREAM, 0, False
    wire = service.resolve_format(NotifyFormat.TEXT)
    # The lines hold no markup, and escaping them as Markdown would put backslashes into the link.
    written, gap = (wire, "\n\n") if wire == NotifyFormat.MARKDOWN else (NotifyFormat.TEXT, "\n")

    def fits(lines: list[str]) -> bool:
        body = gap.join(lines)
        sent = message.title + convert_between(written, wire, body)  # type: ignore[no-untyped-call]
        size = len(sent.encode()) if service.maxlen_in_bytes else len(sent.encode("utf-16-le")) // 2
        most_lines = service.body_max_line_count
        return size + _TITLE_MARKUP <= service.body_maxlen and (not most_lines or body.count("\n") + 2 <= most_lines)

    body, sender = gap.join(message.fitted(fits)), Apprise(service)
    for pause in (0.0, *PAUSES):
        time.sleep(pause)
        if sender.notify(body, message.title, message.kind, body_format=written, timeout=TIMEOUT):
            return True
    return False
