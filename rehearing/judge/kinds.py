"""Guessing from its name and description whether an undeclared tool only looks."""

import re
from functools import lru_cache

_LOOKS = frozenset("get list search find lookup look fetch read query retrieve describe".split())
# These mean looking only as a name's first word: `check_stock`, but not `deposit_check`.
_LOOKS_IF_FIRST = frozenset(
    (
        "check show view count calculate calc compute estimate think is has compare inspect browse grep glob "
        "preview summarize summarise translate validate"
    ).split()
)
_CHANGES = frozenset(
    (
        "add append apply approve assign book buy cancel change charge clear close commit create delete "
        "deploy disable drop edit enable exec execute insert issue mark merge modify move pay place post "
        "publish purge push put refund register remove rename replace reserve reset restart run save schedule "
        "send set start stop submit transfer update upload upsert write"
    ).split()
)
_JOINS = frozenset(("and", "or", "then"))
_CHECKS_IN = re.compile(r"check (?:in|out)\b")
_CHINESE_LOOKS = re.compile("查|获取|搜索|检索|读取|列出|计算")
_CHINESE_CHANGES = re.compile("并|然后|创建|删除|修改|更新|取消|发送|提交")


@lru_cache(maxsize=4096)
def guess_writes(name: str, description: str = "") -> bool:
    """In doubt, a tool is a write."""
    for text in (name, description[:80]):
        if _CHINESE_LOOKS.match(text):
            return bool(_CHINESE_CHANGES.search(text))
    words = _words(name)
    for place, word in enumerate(words):
        if word in _CHANGES:
            return True
        ends_as_noun = place == len(words) - 1 > 0 and word in ("list", "read", "query", "look")
        if (word in _LOOKS and not ends_as_noun) or (place == 0 and word in _LOOKS_IF_FIRST):
            return bool(_JOINS.intersection(words) or _CHECKS_IN.match(" ".join(words)))
    words = [re.sub("(?:(?<=ch)e)?s$", "", word) for word in _words(description[:200])]
    looks = bool(words) and (words[0] in _LOOKS or words[0] in _LOOKS_IF_FIRST)
    return not looks or bool(_CHANGES.intersection(words))


def _words(text: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", text)]
