"""Keeping recorded text as text, wherever it is shown."""

import re

# Control characters, the marks that reverse the direction of text, and what XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_MARKUP = re.compile(r"[\\`*_\[\]|~$#!]")
_LOOK_ALIKES = str.maketrans({"@": "＠", "<": "‹", ">": "›", "&": "＆", "`": "'", "[": "［", "]": "］", "*": "∗"})


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def for_chat(text: str) -> str:
    """Chat services act on mentions and links even inside code marks, so those signs become look-alikes."""
    return _unlinked(one_line(text).translate(_LOOK_ALIKES))


def for_markdown(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", _unlinked(one_line(text)))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("@", "＠")


def _unlinked(text: str) -> str:
    return text.replace("://", ":⁄⁄").replace("www.", "www․")
