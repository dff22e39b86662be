"""Pooling one cause across sessions: a fault that is rare in each adds up, and a common one needs few draws in each.

The first pass only chooses what to test. The evidence is all from fresh draws, which nothing has selected.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rehearing.judge.codes import Code, Trait
from rehearing.judge.confirmation.logs import DecisionKind, Place, Side
from rehearing.judge.confirmation.session import Pooled, SessionDraws
from rehearing.judge.confirmation.statistics import Block, pooled_e_value
from rehearing.judge.confirmation.tally import FEWEST_DRAWS, OPENING_DRAWS, POOL_ALPHA, WARNING_ODDS, Tally
from rehearing.judge.findings import Count
from rehearing.judge.suspects import CauseKey, Suspect

MOST_ROUNDS = 12
_ROUNDS_ALONE = 4  # with no baseline to ask. Fixed, since the same earlier draws are the control for all of them
_LEAST_LEAD = 0.03  # of the draws. A rarer fault is not worth more rounds
_LEAST_LEAD_ALONE = 0.08
_FEWEST_PEERS, _USUAL_PEERS, _MOST_PEERS = 4, 20, 40
_MOST_PAIRS = 8  # of one suspect's own draws

_Counts = Callable[[Suspect], bool]


class Pool:
    """All of a run's sessions, and what their draws show together. `live`: the baseline can be asked."""

    def __init__(self, sessions: Sequence[SessionDraws], live: bool) -> None:
        self._live = live
        self._tallies = {session.session_id: session.tallies(Pooled()) for session in sessions}
        self._by_cause: dict[CauseKey, list[Tally]] = defaultdict(list)
        for tallies in self._tallies.values():
            # Suspects of one point share their draws, which must not count twice.
            apart = {(t.suspect.cause, t.suspect.start): t for t in tallies if not t.suspect.is_expectation}
            for (cause, _), tally in apart.items():
                self._by_cause[cause].append(tally)
        self._by_code = _across_tools(self._tallies) if live else {}
        self._failures = [tally for tallies in self._tallies.values() for tally in _failures_apart(tallies)]
        self._has_several_codes = live and len({tally.suspect.cause.code for tally in self._failures}) > 1
        self._rounds = list(self._kinds_of_rounds(sessions))
        failing = sum(cause.level == "fail" for cause in self._by_cause)
        # Each failing cause has two tests, by its own draws and by rounds. A code and a kind of decision have one,
        # and so have all steady failures together.
        tests = 2 * failing + len(self._by_code) + len(self._rounds) + self._has_several_codes
        self._failure_bar = max(tests, 1) / POOL_ALPHA
        self._warning_bar = WARNING_ODDS * (len(self._by_cause) - failing)

    def findings(self) -> Pooled:
        """What each session needs to know of the others."""
        causes = {cause for cause in self._by_cause if self._is_confirmed(cause)}
        if self._has_several_codes and self._reaches_bar(self._steady()):
            causes |= {tally.suspect.cause for tally in self._failures if tally.is_one_way(FEWEST_DRAWS)}
        return Pooled(
            failures=sum(tally.suspect.level == "fail" for tallies in self._tallies.values() for tally in tallies),
            causes=frozenset(causes),
            codes=frozenset(
                code for code, tallies in self._by_code.items() if self._add_up(tallies, self._failure_bar)
            ),
            kinds=frozenset(r.kind for r in self._rounds if self._reaches_bar(r.evidence(lambda _: True))),
            enough=frozenset((cause, n) for cause in self._by_cause if (n := self._enough_draws(cause))),
        )

    def wanted(self, side: Side, most_rounds: int) -> dict[str, tuple[int, ...]]:
        """The points of each session at which that version should give one more round of draws."""
        points: dict[str, tuple[int, ...]] = defaultdict(tuple)
        for rounds in self._rounds:
            if rounds.wants_baseline() if side == "baseline" else rounds.wants_target(most_rounds, self._failure_bar):
                for peer in rounds.peers:
                    points[peer.session_id] += (peer.point,)
        return dict(points)

    def _reaches_bar(self, evidence: float) -> bool:
        return evidence >= self._failure_bar

    def _bar(self, cause: CauseKey) -> float:
        return self._failure_bar if cause.level == "fail" else self._warning_bar

    def _is_confirmed(self, cause: CauseKey) -> bool:
        by_rounds = (rounds.evidence(lambda suspect: suspect.cause == cause) for rounds in self._rounds)
        return self._add_up(self._by_cause[cause], self._bar(cause)) or any(map(self._reaches_bar, by_rounds))

    def _add_up(self, tallies: Sequence[Tally], bar: float) -> bool:
        return len(tallies) > 1 and any(self._paired(tallies, pairs) >= bar for pairs in range(1, _MOST_PAIRS + 1))

    def _enough_draws(self, cause: CauseKey) -> int | None:
        """How many draws in each session would confirm it, if the target keeps to it and the baseline does not."""
        groups = [self._by_cause[cause], self._by_code.get(cause.code, []) if cause.level == "fail" else []]
        is_one_way = any(tally.is_one_way() for tally in self._by_cause[cause])
        may_join_others = self._has_several_codes and cause.level == "fail" and is_one_way
        for pairs in range(OPENING_DRAWS, _MOST_PAIRS + 1) if self._live else ():
            if any(len(group) > 1 and self._paired(group, pairs, hoped=True) >= self._bar(cause) for group in groups):
                return pairs
            if may_join_others and pairs >= FEWEST_DRAWS and self._reaches_bar(self._steady(hoped_pairs=pairs)):
                return pairs
        return None

    def _paired(self, tallies: Sequence[Tally], pairs: int, hoped: bool = False) -> float:
        """The evidence in the first so many pairs of each suspect."""
        return pooled_e_value(Counter(block for tally in tallies for block in self._pairs_of(tally, pairs, hoped)))

    def _steady(self, hoped_pairs: int = 0) -> float:
        """The evidence in failures of any code, each up to its first pair that is not against the target.

        Whether a pair counts is decided by those before it, and one that neither version has drawn is no bet.
        """
        blocks: Counter[Block] = Counter()
        for tally in self._failures:
            pairs = hoped_pairs or max(tally.target.drawn, tally.baseline.drawn)
            for block in self._pairs_of(tally, pairs, hoped=hoped_pairs > 0):
                blocks[block] += 1
                if block.target.shown <= block.control.shown:
                    break
        return pooled_e_value(blocks)

    def _pairs_of(self, tally: Tally, pairs: int, hoped: bool) -> Iterator[Block]:
        """Which draws were taken depends on what earlier ones showed, so a missing one counts against the cause."""
        target, baseline = tally.target, tally.baseline
        will_be_drawn = hoped and (target.shown > 0 or tally.suspect.level == "fail")
        for index in range(pairs if self._live else min(pairs, baseline.drawn)):
            shows = target.hits[index] if index < target.drawn else hoped and target.always
            control = baseline.hits[index] if index < baseline.drawn else not will_be_drawn
            yield Block(Count(shows, 1), Count(control, 1))

    def _kinds_of_rounds(self, sessions: Sequence[SessionDraws]) -> Iterator[_Rounds]:
        """One for each kind of decision at which the first pass failed in a way that the next draws did not repeat."""
        now_and_then: dict[DecisionKind, list[tuple[SessionDraws, Tally]]] = defaultdict(list)
        steady = set()
        for session in sessions:
            for tally in _failures(self._tallies[session.session_id]):
                kind = session.kind_at(tally.suspect.start)
                if kind is None:
                    continue
                if all(tally.target.hits[:OPENING_DRAWS]):
                    steady.add((session.session_id, tally.suspect.start))  # its own test will tell
                else:
                    now_and_then[kind].append((session, tally))
        for kind, failures in now_and_then.items():
            yield _Rounds(kind, failures, sessions, steady, self._live)


def _failures_apart(tallies: Sequence[Tally]) -> Iterable[Tally]:
    """One suspected failure for each point of a session, since those of one point share their draws."""
    return {t.suspect.start: t for t in reversed(_failures(tallies))}.values()


def _failures(tallies: Sequence[Tally]) -> list[Tally]:
    return [tally for tally in tallies if tally.suspect.level == "fail" and not tally.suspect.is_expectation]


def _across_tools(by_session: Mapping[str, list[Tally]]) -> dict[Code, list[Tally]]:
    """The suspected failures of each code that has several causes, such as wrong arguments to different tools."""
    by_code: dict[Code, list[Tally]] = defaultdict(list)
    for tallies in by_session.values():
        for (code, _), tally in {(t.suspect.cause.code, t.suspect.start): t for t in _failures(tallies)}.items():
            by_code[code].append(tally)
    return {code: tallies for code, tallies in by_code.items() if len({t.suspect.cause for t in tallies}) > 1}


@dataclass(frozen=True, slots=True)
class _Peer:
    """A decision that the rounds are drawn at, with the failures that each version's draws showed there."""

    session_id: str
    point: int
    target: list[list[Suspect]]
    baseline: list[list[Suspect]]  # with no baseline to ask, earlier runs' first passes
    failed_at_first: bool
    baseline_failed: bool  # in any draw at all


class _Rounds:
    """Rounds of one draw at each of some like decisions, in search of a failure that shows in few draws."""

    def __init__(
        self,
        kind: DecisionKind,
        failures: Sequence[tuple[SessionDraws, Tally]],
        sessions: Sequence[SessionDraws],
        steady: set[tuple[str, int]],
        live: bool,
    ) -> None:
        self.kind, self._live = kind, live
        failed = {(session.session_id, tally.suspect.start): tally for session, tally in failures}
        tools = {session.first.places[tally.suspect.start].tool for session, tally in failures}
        places = [
            (session, point, place.tool)
            for session, point, place in _in_turn(sessions)
            if place.kind == kind and (session.session_id, point) not in steady
        ]
        # Those that failed, then others of the same tools, and any others only to make up a round.
        places.sort(key=lambda each: ((each[0].session_id, each[1]) not in failed, each[2] not in tools))
        self._first_draws = max(sum(tool in tools for *_, tool in places), min(len(places), _USUAL_PEERS))
        self.peers = []
        for session, point, _ in places[: min(self._first_draws, _MOST_PEERS)]:
            tally, baseline = failed.get((session.session_id, point)), session.failures_at(point, "baseline")
            baseline_failed = any(baseline) or bool(tally and tally.baseline.shown)
            target = session.failures_at(point, "target")
            self.peers.append(_Peer(session.session_id, point, target, baseline, bool(tally), baseline_failed))
        self._drawn = max((len(peer.target) for peer in self.peers), default=0)
        self._drawn_by_baseline = max((len(peer.baseline) for peer in self.peers), default=0)
        has_wrong_write = any(Trait.WRONG_WRITE in tally.suspect.cause.code.traits for _, tally in failures)
        self._is_worth_it = len(self.peers) >= _FEWEST_PEERS and len(failed) >= (1 if has_wrong_write else 2)

    def wants_target(self, most_rounds: int, bar: float) -> bool:
        """While the target is ahead, until the baseline's rounds would settle it if they show nothing."""
        if not self._is_worth_it or not self._is_ahead():
            return False
        if not self._live:
            return self._drawn < _ROUNDS_ALONE
        return self._drawn < most_rounds and self.evidence(lambda _: True, hoped=True) < bar

    def wants_baseline(self) -> bool:
        """Until it has as many rounds as the target, or has shown as much."""
        has_target_failed = any(any(peer.target) for peer in self.peers)
        is_behind = self._live and self._drawn_by_baseline < self._drawn
        return is_behind and has_target_failed and (self._is_ahead() or not self._drawn_by_baseline)

    def evidence(self, counts: _Counts, hoped: bool = False) -> float:
        """The highest e-value that the failures which count have reached, round by round."""

        def shown(draws: Iterable[list[Suspect]]) -> Count:
            hits = [any(map(counts, draw)) for draw in draws]
            return Count(sum(hits), len(hits))

        if not self._live:
            whole = (peer for peer in self.peers if len(peer.target) == _ROUNDS_ALONE)
            return pooled_e_value(Counter(Block(shown(peer.target), shown(peer.baseline)) for peer in whole))
        blocks: Counter[Block] = Counter()
        best = 0.0
        for index in range(self._drawn):
            for peer in self.peers:
                control = peer.baseline[index : index + 1] or ([[]] if hoped else [])
                blocks[Block(shown(peer.target[index : index + 1]), shown(control))] += 1
            best = max(best, pooled_e_value(blocks))
        return best

    def _is_ahead(self) -> bool:
        """By the failures at decisions where only one of the two has failed."""
        lead = 0
        for peer in self.peers:
            failures = peer.failed_at_first + sum(map(bool, peer.target))
            if not peer.baseline_failed:
                lead += failures
            elif not failures:
                lead -= 1
        least = _LEAST_LEAD if self._live else _LEAST_LEAD_ALONE
        return lead >= least * (self._first_draws + self._drawn * len(self.peers))


def _in_turn(sessions: Sequence[SessionDraws]) -> Iterator[tuple[SessionDraws, int, Place]]:
    """Each session's first decision, then each one's second, so that a round is spread over sessions."""
    columns = ([(session, *item) for item in session.first.places.items()] for session in sessions)
    return (each for row in zip_longest(*columns) for each in row if each)
