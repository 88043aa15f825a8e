"""Orders one level's products so that the fewest tiles move between the accumulator and the slots.

Call the accumulator just after product r its *snapshot* r: the product, plus whatever the accumulator
started from. Every output (a block of C) is a combination of snapshots. A snapshot that is needed after the
accumulator has moved on costs one store to a slot, and one load for each use: these are the *transfers*.
Starting a product from an output's partial sum folds that sum into the new snapshot, often for several
outputs at once. A *chain* is an order of the products together with those starts.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from subcuber.plan.derive.levels import Factor

EXHAUSTIVE_RANK = 7  # above it, the search is greedy

Combination = dict[int, Any]  # snapshot -> coefficient: floats while searching, Fractions in the result
Bits = int  # a set of products or of their snapshots, in which bit r stands for number r


class Move(NamedTuple):
    """One product, what the accumulator holds before it, and the outputs that it completes.

    An outer level's product is computed block by block by the levels inside it, so it never sits whole in the
    accumulator. There, its number in `finishes` stands for the product alone, without `start`.
    """

    product: int
    start: Combination
    finishes: tuple[tuple[int, Combination], ...]


class Chain(NamedTuple):
    moves: tuple[Move, ...]
    stored: frozenset[int]  # the snapshots that go to slots


class _Choice(NamedTuple):
    product: int
    follows: int | None = None  # start from this output's partial sum; None starts from zero
    keeps_only: bool = False  # take only that part of the sum which is already in the accumulator


class _Outline(NamedTuple):
    """A partial chain without its coefficients. That is enough to judge it, and most are judged and dropped."""

    choices: tuple[_Choice, ...]
    waiting: Bits  # the products still to run
    terms: Sequence[Bits]  # the snapshots in each output's partial sum; none once it is finished
    held: Bits = 0  # the snapshot in the accumulator, if any
    stored: Bits = 0  # the snapshots loaded so far, each of which had to be stored
    loads: int = 0
    peak: int = 0  # the most slots in use at once
    least: int = 0  # no completion has fewer transfers
    estimate: int = 0  # the transfers of a completion in which no later start saves any


class _State:
    """A partial chain with its coefficients, which extending it needs."""

    def __init__(self, outline: _Outline, sums: Sequence[Combination]) -> None:
        self.outline, self.sums = outline, sums
        self._cancelled: dict[tuple[int, int, Any], Bits] = {}

    def cancelled(self, output: int, followed: int, ratio: Any) -> Bits:
        """The snapshots that vanish when `ratio` times one output's partial sum is taken from another's."""
        key = output, followed, ratio
        if key not in self._cancelled:
            own = self.sums[output]
            self._cancelled[key] = sum([1 << s for s, c in self.sums[followed].items() if own.get(s) == ratio * c])
        return self._cancelled[key]


class _Rules:
    """How a chain may grow by one product, and what that costs."""

    def __init__(self, weights: Sequence[Sequence[Any]], lead: frozenset[int], resident: bool) -> None:
        self.weights = [{output: w for output, w in enumerate(row) if w} for row in weights]
        self.users = [sum(1 << r for r, w in enumerate(column) if w) for column in zip(*weights, strict=True)]
        # A start is a partial sum divided by the product's weight in it, which only a power of two does exactly.
        self.followable = [[o for o, w in row.items() if abs(math.frexp(w)[0]) == 0.5] for row in self.weights]
        self.lead, self.resident = sum(1 << r for r in lead), resident

    def initial(self) -> _State:
        outline = _Outline((), (1 << len(self.weights)) - 1, [0] * len(self.users))
        return _State(outline, [{} for _ in self.users])

    def successors(self, state: _State) -> Iterator[_Outline]:
        now = state.outline
        for product in _members(now.waiting & self.lead or now.waiting):
            yield self.outline(state, _Choice(product))
            for output in self.followable[product]:
                if terms := now.terms[output]:
                    yield self.outline(state, _Choice(product, output))
                    if terms & now.held and terms != now.held:
                        yield self.outline(state, _Choice(product, output, keeps_only=True))

    def outline(self, state: _State, choice: _Choice) -> _Outline:
        """Which snapshots each sum has after `choice`, and the transfers that follow from that."""
        now, (product, follows, keeps_only) = state.outline, choice
        weights, own = self.weights[product], 1 << product
        waiting, terms = now.waiting & ~own, list(now.terms)
        start = 0 if follows is None else now.held if keeps_only else terms[follows]
        loaded = start & ~now.held
        loads = now.loads + loaded.bit_count()
        for output, weight in weights.items():
            total, is_last = terms[output], not waiting & self.users[output]
            if follows is not None and (self.resident or not is_last):
                shared = total & start
                total |= start
                if shared:
                    total &= ~(shared & state.cancelled(output, follows, weight / weights[follows]))
            if is_last:
                loaded |= total
                loads += total.bit_count()
            terms[output] = 0 if is_last else total | own
        ends_launch = own & self.lead and not waiting & self.lead
        held = own if self.resident and not ends_launch else 0
        in_slots = uses = 0
        for total in terms:
            in_slots |= total
            uses += (total & ~held).bit_count()
        in_slots &= ~held
        stored = now.stored | loaded
        peak = max(now.peak, (in_slots | loaded).bit_count())
        certain = loads + (in_slots | stored).bit_count()
        least, estimate = certain + in_slots.bit_count(), certain + uses
        return _Outline((*now.choices, choice), waiting, terms, held, stored, loads, peak, least, estimate)

    def advance(self, state: _State, outline: _Outline) -> tuple[_State, Move]:
        """Works out the coefficients of one of `state`'s successors."""
        product, follows, keeps_only = outline.choices[-1]
        weights, start = self.weights[product], {}
        if follows is not None:
            followed = state.sums[follows].items()
            start = {s: c / weights[follows] for s, c in followed if not keeps_only or 1 << s == state.outline.held}
        sums, finishes = list(state.sums), []
        for output, weight in weights.items():
            is_last = not outline.waiting & self.users[output]
            total = {**sums[output], product: weight}
            if start and (self.resident or not is_last):
                # The new snapshot brings its start along, which the output must take out again.
                for snapshot, coefficient in start.items():
                    total[snapshot] = total.get(snapshot, 0) - weight * coefficient
                total = {snapshot: coefficient for snapshot, coefficient in total.items() if coefficient}
            sums[output] = {} if is_last else total
            if is_last:
                finishes.append((output, total))
        return _State(outline, sums), Move(product, start, tuple(finishes))


@cache
def search_chain(w: Factor, lead: frozenset[int] = frozenset(), resident: bool = True, room: float = math.inf) -> Chain:
    """The best chain that runs the products of `lead` first, in a launch of their own.

    `resident` says that a snapshot stays in the accumulator until the next product, which is false for an outer
    level. A chain with at most `room` slots in use is preferred to any other.
    """
    rules = _Rules([[float(weight) for weight in row] for row in w.rows], lead, resident)
    state = rules.initial()
    while state.outline.waiting:
        state, _ = rules.advance(state, min(rules.successors(state), key=attrgetter("estimate")))
    best = _branch_and_bound(rules, state.outline, room) if len(w.rows) <= EXHAUSTIVE_RANK else state.outline
    # Floats are quicker to search with, but they round, so the chosen moves are made again in fractions.
    exact = _Rules(w.rows, lead, resident)
    state, moves = exact.initial(), []
    for choice in best.choices:
        state, move = exact.advance(state, exact.outline(state, choice))
        moves.append(move)
    return Chain(tuple(moves), frozenset(_members(state.outline.stored)))


def _branch_and_bound(rules: _Rules, best: _Outline, room: float) -> _Outline:
    """A depth-first search of all chains that could beat `best`, the most promising first."""

    def bound(outline: _Outline) -> tuple[float, int, int]:
        return max(outline.peak, room), outline.least, outline.peak

    limit = bound(best)

    def search(state: _State) -> None:
        nonlocal best, limit
        untried = sorted(rules.successors(state), key=attrgetter("estimate"), reverse=True)
        while untried:
            outline = untried.pop()
            if bound(outline) >= limit:
                continue
            if outline.waiting:
                search(rules.advance(state, outline)[0])
            else:
                best, limit = outline, bound(outline)

    search(rules.initial())
    return best


def _members(bits: Bits) -> list[int]:
    return [number for number in range(bits.bit_length()) if bits >> number & 1]
