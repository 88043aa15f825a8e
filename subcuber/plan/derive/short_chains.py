"""The chains of low_fusion, which are short and independent of each other. chain_search.py defines the words."""

from collections.abc import Sequence
from fractions import Fraction

from subcuber.plan.derive.chain_search import Combination, Move
from subcuber.plan.derive.levels import Factor


def short_chains(w: Factor, runs: Sequence[Sequence[int]]) -> tuple[list[list[Move]], list[Combination]]:
    """Independent chains, one for each run of products, and each output as a combination of their snapshots."""
    chains, outputs = [], [dict[int, Fraction]() for _ in w.rows[0]]
    for run in runs:
        moves: list[Move] = []
        for product in run:
            weights = w.rows[product]
            held = moves[-1].product if moves else None
            ratios = [sums[held] / c for sums, c in zip(outputs, weights, strict=True) if c and held in sums]
            # Starting from `keep` times the accumulator cancels the held snapshot in the outputs that have
            # that ratio, and brings it into those that lacked it. It pays if the former are more.
            keep = max(ratios, key=ratios.count, default=Fraction(0))
            is_exact = keep.denominator.bit_count() == 1
            pays = is_exact and ratios.count(keep) > sum(map(bool, weights)) - len(ratios)
            start = {held: keep} if held is not None and pays else {}
            for sums, weight in zip(outputs, weights, strict=True):
                sums[product] = weight
                for snapshot, coefficient in start.items():
                    sums[snapshot] = sums.get(snapshot, Fraction(0)) - weight * coefficient
                for snapshot in [snapshot for snapshot, coefficient in sums.items() if not coefficient]:
                    del sums[snapshot]
            moves.append(Move(product, start, ()))
        chains.append(moves)
    return chains, outputs
