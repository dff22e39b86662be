"""Sentence BLEU (Papineni and others, 2002), fit for Chinese and for short texts.

It is sacreBLEU's score with exponential smoothing and effective order, from 0 to 1, on our own tokens:
lower case, and each Chinese or Japanese character a token. It is written out because sacreBLEU takes
longer for one sentence than all the rest of a comparison.
"""

import math
import re
from collections import Counter

tokens = re.compile(r"[^\W\u3040-\u30ff\u3400-\u9fff]+|\S").findall


def bleu(reference: str, candidate: str) -> float:
    wanted, given = tokens(reference.lower()), tokens(candidate.lower())
    if wanted == given:
        return 1.0
    orders = min(len(given), 4)
    logs, smoothing, matches = 0.0, 1, 1
    for n in range(1, orders + 1):
        matches = _shared(given, wanted, n) if matches else 0  # where no short gram matches, no long one can
        if not matches and n == 1:
            return 0.0
        smoothing *= 1 if matches else 2
        logs += math.log((matches or 1 / smoothing) / (len(given) - n + 1))
    return math.exp(logs / orders + min(0.0, 1 - len(wanted) / len(given))) if given else 0.0


def _shared(given: list[str], wanted: list[str], n: int) -> int:
    grams, others = (list(zip(*[words[i:] for i in range(n)], strict=False)) for words in (given, wanted))
    distinct = set(grams)
    common = distinct.intersection(others)
    if len(distinct) == len(grams) or not common:
        return len(common)
    counts, limits = Counter(grams), Counter(others)
    return sum(map(min, map(counts.__getitem__, common), map(limits.__getitem__, common), strict=False))
