"""Finding the edits that bring a cause, from draws that may show it only some of the time.

A search asks no model. It is a generator that yields the draws that it waits for, and looks again whenever it is
resumed. So many searches go on side by side, share their draws, and leave it to the caller which model is asked next.
"""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from math import ceil, log
from typing import NamedTuple

from rehearing.judge.confirmation.statistics import e_value, evidence
from rehearing.judge.findings import Count
from rehearing.judge.suspects import CauseKey
from rehearing.run.explain.blame import AGENT, MODEL, Blame, Culprit, Doubt, Edit, Mix, Part

Unit = tuple[Edit, ...]  # edits that are tried as one
BASELINE: Mix = frozenset()

_BAR = 50  # the e-value that confirms a blame. Edits that change nothing reach it once in so many times at most
_PAIRS = (4, 6, 9, 13, 19, 28, 40, 60)  # of draws with and without, after which a confirmation takes stock
_HOPELESS = 0.05  # an e-value at which it gives up
_ODDS = 9  # for the step of a search to be right. Each further attempt multiplies them by as much
_ATTEMPTS = 3
_LONGEST_STEP = 25  # draws, in the first attempt
_MOST_TOGETHER, _MOST_CULPRITS = 4, 3
_MOST_OTHERS = 12  # of a cause's sessions in which a blame is tried, while all agree
_SMALLEST_GAP = 0.1  # between the two versions' rates that can be searched in


@dataclass(eq=False, slots=True)
class Trials:
    """The draws of each mix from one decision, for all the causes that show there."""

    edits: Sequence[Edit]
    shown: dict[Mix, list[frozenset[CauseKey]]] = field(default_factory=lambda: defaultdict(list))
    stopped: dict[Mix, Doubt] = field(default_factory=dict)  # mixes that give no more draws


class Want(NamedTuple):
    """A wish for a mix to have so many draws in all."""

    trials: Trials
    mix: Mix
    draws: int


type Searching[T] = Generator[list[Want], None, T]


@dataclass(frozen=True, kw_only=True, slots=True)
class Case:
    """One cause in one session, with what the run drew for it."""

    session_id: str
    trials: Trials
    target: Count
    baseline: Count
    is_confirmed: bool  # against the baseline


class _Stopped(Exception):
    def __init__(self, doubt: Doubt) -> None:
        self.doubt = doubt


def together[T](searches: Iterable[Searching[T]]) -> Searching[list[T]]:
    """One search that makes all of those side by side, and gives their results in order."""
    going = dict(enumerate(searches))
    results = {}
    while going:
        wants = []
        for place, search in list(going.items()):
            try:
                wants += next(search)
            except StopIteration as done:
                results[place] = done.value
                del going[place]
        if going:
            yield wants
    return [results[place] for place in sorted(results)]


def blames_of(cause: CauseKey, cases: Sequence[Case]) -> Searching[list[Blame]]:
    """Search in the first case, and try its answer in others. Those in which it does not hold get their own."""
    # That the baseline has not shown it in a few draws does not mean that it never does.
    target, baseline = _rate([case.target for case in cases]), _rate([Count(1, 2), *(case.baseline for case in cases)])
    left = [_Search(cause, case, target, baseline) for case in cases]
    found: dict[object, Blame] = {}
    while left:
        lead, *others = left
        blame = yield from lead.blame()
        if not blame.culprits and others and blame.doubt in ("noisy", "gone", "fault"):
            second = yield from others[0].blame()  # the first may have been an unlucky choice
            if second.culprits:
                blame, others = second, [*others[1:], lead]
        blame, left = yield from _spread(blame, others, to_all=bool(found))
        key = frozenset(culprit.edits for culprit in blame.culprits), blame.doubt
        if same := found.get(key):
            blame = replace(same, sessions=same.sessions + blame.sessions, tried=same.tried + blame.tried)
        found[key] = blame
    return list(found.values())


def _spread(blame: Blame, others: list[_Search], to_all: bool) -> Searching[tuple[Blame, list[_Search]]]:
    """The blame with the other sessions that it covers, and the searches of those that it does not."""
    holds: dict[_Search, bool | None] = {}
    some = others if to_all else others[:: ceil(len(others) / _MOST_OTHERS) or 1]
    for tried in (some, [other for other in others if other not in some]) if blame.culprits else ():
        answers = yield from together(other.is_cured_without(blame.edits) for other in tried)
        holds.update(zip(tried, answers, strict=True))
        if False not in answers:
            break
    covered = tuple(other.case.session_id for other in others if holds.get(other) is not False)
    spread = replace(blame, sessions=blame.sessions + covered, tried=1 + sum(filter(None, holds.values())))
    return spread, [other for other in others if holds.get(other) is False]


class _Search:
    """The search in one case. `target` and `baseline` are the cause's rates over all its sessions."""

    def __init__(self, cause: CauseKey, case: Case, target: float, baseline: float) -> None:
        self.cause, self.case = cause, case
        self._trials = case.trials
        self._all = frozenset(case.trials.edits)
        self._looked_at: Counter[Mix] = Counter()  # draws that have steered the search, and so can confirm nothing
        self._high = (case.target.shown + 4 * target) / (case.target.draws + 4)
        self._low = (case.baseline.shown + 4 * baseline) / (case.baseline.draws + 4)
        self._care = 1

    def blame(self) -> Searching[Blame]:
        """The smallest edits that bring the cause; or else the whole parts that do; or why it could not be told."""
        edits = self._trials.edits
        settings = tuple(edit for edit in edits if edit.part == "settings")
        units: list[Unit] = [(edit,) for edit in edits]
        blame = yield from self._blame_among(units)
        if blame.doubt == "fault" and settings and MODEL in edits:  # one model may refuse the other's settings
            others = [unit for unit in units if unit[0].part not in ("model", "settings")]
            blame = yield from self._blame_among([(MODEL, *settings), *others])
        return replace(blame, doubt="agent") if AGENT in blame.edits else blame

    def is_cured_without(self, blamed: Sequence[Edit]) -> Searching[bool | None]:
        """Whether the target does right here once those edits are undone. None if that could not be tried."""
        rest = frozenset(edit for edit in self._all if edit not in blamed and Edit(edit.part) not in blamed)
        try:
            return not (yield from self._still_shows(rest))
        except _Stopped:
            return None

    def _blame_among(self, units: list[Unit]) -> Searching[Blame]:
        untold = Blame(cause=self.cause, sessions=(self.case.session_id,))
        if not units:
            return replace(untold, doubt="same")
        parts = _by_part(units)
        wholes = [tuple(chain(*part)) for part in parts]
        if self.case.is_confirmed and len(units) == 1:
            return self._as_the_run_showed(untold, units[0])
        try:
            if not self.case.is_confirmed:
                yield from self._measure_both_ends(3)
            blame = yield from self._attempts(untold, units, _ATTEMPTS)
            if blame.culprits or len(wholes) == len(units):
                return blame
            doubt = blame.doubt
            if len(wholes) > 1 or not self.case.is_confirmed:
                coarse = yield from self._attempts(untold, wholes, 1)
                culprits = tuple(replace(each, edits=_as_parts(each.edits)) for each in coarse.culprits)
                return replace(coarse, culprits=culprits, doubt=doubt)
        except _Stopped as stopped:
            doubt = stopped.doubt
        if len(wholes) == 1 and self.case.is_confirmed and doubt not in ("gone", "baseline"):
            return replace(self._as_the_run_showed(untold, _as_parts(wholes[0])), doubt=doubt)
        return replace(untold, doubt=doubt)

    def _as_the_run_showed(self, untold: Blame, edits: Unit) -> Blame:
        """Where nothing else differs, the run's own draws are those with and without."""
        return replace(untold, culprits=(Culprit(edits, self.case.target),), without=self.case.baseline)

    def _attempts(self, untold: Blame, units: list[Unit], attempts: int) -> Searching[Blame]:
        """A quick search is checked by fresh draws. If they do not bear it out, a more careful one follows."""
        culprits = None
        for attempt in range(attempts):
            if attempt:
                self._care += 1
                yield from self._measure_both_ends(6 * attempt)
            culprits = yield from self._culprits(units)
            if culprits and (blame := (yield from self._confirmed(untold, culprits))):
                return blame
        return replace(untold, doubt="noisy" if culprits else "diffuse")

    def _measure_both_ends(self, draws: int) -> Searching[None]:
        """The run chose this case by its draws, so they may flatter it."""
        target, baseline = yield from together(self._first(mix, draws) for mix in (self._all, BASELINE))
        if not any(target) and (1 - self._high) ** draws < 0.01:
            raise _Stopped("gone")
        self._high = (sum(target) + 3 * self._high) / (draws + 3)
        self._low = (sum(baseline) + 3 * self._low) / (draws + 3)
        if self._high - self._low < _SMALLEST_GAP or all(baseline):
            raise _Stopped("baseline" if self._low >= 0.5 else "noisy")

    def _culprits(self, units: list[Unit]) -> Searching[list[list[Unit]] | None]:
        """Sets of units, each of which is enough, until the target is cured without them. None if they are many."""
        found: list[list[Unit]] = []
        while units and (not found or (yield from self._still_shows(_mix(units)))):
            smallest = yield from self._smallest(units)
            if smallest is None or len(found) == _MOST_CULPRITS:
                return None
            found.append(smallest)
            units = [unit for unit in units if unit not in smallest]
        return found

    def _smallest(self, units: list[Unit]) -> Searching[list[Unit] | None]:
        """One part at a time, and then by halves within those that are needed."""
        parts = {tuple(chain(*part)): part for part in _by_part(units)}
        # The baseline's model first, so that most of the search is done before weights are switched.
        wholes = sorted(parts, key=lambda whole: MODEL in whole)
        for whole in wholes:
            if (yield from self._shows(_mix([whole]))):
                wholes = [whole]
                break
        needed = (yield from self._narrowed(BASELINE, wholes, len(wholes))) or wholes
        smallest: list[Unit] = []
        for place, whole in enumerate(needed):
            kept = _mix([*smallest, *needed[place + 1 :]])
            narrowed = yield from self._narrowed(kept, parts[whole], _MOST_TOGETHER)
            if narrowed is None:
                return None
            smallest += narrowed
        for unit in list(smallest):  # a step that missed the cause by chance has left a bystander in
            others = [other for other in smallest if other != unit]
            if others and (yield from self._shows(_mix(others), more_care=1)):
                smallest = others
        return smallest

    def _narrowed(self, kept: Mix, units: list[Unit], most: int) -> Searching[list[Unit] | None]:
        """Those units that bring the cause on top of `kept`, given that all of them do. None if over `most` are needed.

        This is delta debugging: where neither half is enough, each is searched with the other in place.
        """
        if len(units) == 1:
            return units
        first, second = units[: len(units) // 2], units[len(units) // 2 :]
        for half in (first, second):
            if (yield from self._shows(kept | _mix(half))):
                return (yield from self._narrowed(kept, half, most))
        of_first = (yield from self._narrowed(kept | _mix(second), first, most - 1)) if most > 1 else None
        if of_first is None:
            return None
        of_second = yield from self._narrowed(kept | _mix(of_first), second, most - len(of_first))
        return of_second and of_first + of_second

    def _still_shows(self, mix: Mix) -> Searching[bool]:
        """For a mix that should be cured. That it is not takes more to believe."""
        return (yield from self._shows(mix)) and (yield from self._shows(mix, more_care=1))

    def _shows(self, mix: Mix, more_care: int = 0) -> Searching[bool]:
        """Wald's sequential test of whether the mix shows the cause as often as the target, or as the baseline."""
        if mix in (BASELINE, self._all):
            return bool(mix)
        care = self._care + more_care
        low = min(max(self._low, 0.02), 0.8)
        high = max(min(self._high, 0.95), low + _SMALLEST_GAP)
        score, drawn = 0.0, 0
        while abs(score) < care * log(_ODDS) and drawn < care * _LONGEST_STEP:
            drawn += 1
            is_shown = (yield from self._first(mix, drawn))[-1]
            score += log(high / low if is_shown else (1 - high) / (1 - low))
        return score > 0

    def _confirmed(self, untold: Blame, culprits: list[list[Unit]]) -> Searching[Blame | None]:
        """Each culprit must show the cause more often than the target without them all, and than any lesser set."""
        cured = self._all - _mix(chain(*culprits))
        mixes = [_mix(units) for units in culprits]
        contrasts = [(mix, cured) for mix in mixes]
        for mix, units in zip(mixes, culprits, strict=True):
            contrasts += [(mix, mix - _mix([unit])) for unit in units if len(units) > 1]
        stale, fresh = self._looked_at.copy(), dict[Mix, list[bool]]()
        for pairs in _PAIRS:
            wanted = list(dict.fromkeys(chain(*contrasts)))
            drawn = yield from together(self._first(mix, stale[mix] + pairs) for mix in wanted)
            fresh |= {mix: hits[stale[mix] :] for mix, hits in zip(wanted, drawn, strict=True)}
            contrasts = [(more, less) for more, less in contrasts if evidence(fresh[more], fresh[less]) < _BAR]
            if not contrasts:
                found = (Culprit(tuple(sorted(mix, key=self._trials.edits.index)), _count(fresh[mix])) for mix in mixes)
                return replace(untold, culprits=tuple(found), without=_count(fresh[cured]))
            if any(e_value(sum(fresh[more]), sum(fresh[less]), pairs) < _HOPELESS for more, less in contrasts):
                break
        return None

    def _first(self, mix: Mix, draws: int) -> Searching[list[bool]]:
        """Whether each of the mix's first draws showed the cause."""
        while len(self._trials.shown[mix]) < draws:
            if doubt := self._trials.stopped.get(mix):
                raise _Stopped(doubt)
            yield [Want(self._trials, mix, draws)]
        self._looked_at[mix] = max(self._looked_at[mix], draws)
        return [self.cause in shown for shown in self._trials.shown[mix][:draws]]


def _mix(units: Iterable[Unit]) -> Mix:
    return frozenset(chain(*units))


def _by_part(units: Iterable[Unit]) -> list[list[Unit]]:
    parts: dict[Part, list[Unit]] = defaultdict(list)
    for unit in units:
        parts[unit[0].part].append(unit)
    return list(parts.values())


def _as_parts(edits: Unit) -> Unit:
    return tuple(dict.fromkeys(Edit(edit.part) for edit in edits))


def _count(hits: Sequence[bool]) -> Count:
    return Count(sum(hits), len(hits))


def _rate(counts: Sequence[Count]) -> float:
    draws = sum(count.draws for count in counts)
    return sum(count.shown for count in counts) / draws if draws else 0.5
