"""Scoring by trees in LightGBM's text format. Many candidates pass each node at once, and workers need no LightGBM.

A candidate starts with a bit for every leaf, from left to right. Each node that sends it right clears the leaves on
its left, and the first that remains is its own (Lucchese et al., "QuickScorer", SIGIR 2015).
"""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from covisit_spark.errors import CovisitError
from covisit_spark.kernels.core.bits import lowest_bit
from covisit_spark.kernels.core.jit import Array, jit

LEAVES = 32
BLOCK = 256
#: A node's `decision_type`: one bit for the side that missing values take, and two for what counts as missing.
DEFAULT_LEFT, MISSING_BITS = 0b0010, 0b1100
NOTHING_IS_MISSING, ZERO_IS_MISSING = 0b0000, 0b0100  # otherwise NaN is
ZERO = np.float32(1e-35)  # to LightGBM, so is anything up to this size
Node = tuple[int, float, int, int]  # its signal, threshold, decision type and mask


class Nodes(NamedTuple):
    starts: Array  # each tree's
    signals: Array
    thresholds: Array  # 32 bits, rounded down
    masks: Array
    missing_goes_right: Array  # NaN, and 0 too where it is missing
    zero_is_missing: Array
    values: Array  # trees × LEAVES


@cache
def feature_name(signal: str) -> str:
    """LightGBM takes no spaces or punctuation, and an event type may hold any."""
    return "".join(c if c.isascii() and c.isalnum() else "_" if c == " " else f"%{ord(c):x}." for c in signal)


class Trees:
    def __init__(self, text: str) -> None:
        header, *trees = (
            dict(line.partition("=")[::2] for line in part.splitlines())
            for part in text.partition("\nend of trees")[0].split("\nTree=")
        )
        self.text, self._names = text, header["feature_names"].split()
        nodes, starts, values = list[Node](), [0], np.zeros((len(trees), LEAVES))
        for tree, leaves in zip(trees, values, strict=True):
            _walk(
                {name: cells.split() for name, cells in tree.items()}, 0 if tree["left_child"] else -1, 0, nodes, leaves
            )
            starts.append(len(nodes))
        signals, thresholds, decisions, masks = np.array(nodes, np.float64).reshape(-1, 4).T
        missing = decisions.astype(np.int64) & MISSING_BITS
        default_right = decisions.astype(np.int64) & DEFAULT_LEFT == 0
        self._nodes = Nodes(
            starts=np.array(starts),
            signals=signals.astype(np.int64),
            thresholds=_rounded_down(thresholds),
            masks=masks.astype(np.uint32),
            # Where nothing is missing, LightGBM reads NaN as 0.
            missing_goes_right=np.where(missing == NOTHING_IS_MISSING, thresholds < 0, default_right),
            zero_is_missing=missing == ZERO_IS_MISSING,
            values=values,
        )

    def scores(self, signals: Mapping[str, Array]) -> Array:
        columns = {feature_name(name): column for name, column in signals.items()}
        if missing := [name for name in self._names if name not in columns]:
            raise CovisitError(f"The ranker needs the signal {missing[0]}, which these counts lack. Build again.")
        return _scores(np.array([columns[name] for name in self._names]), self._nodes)


def _rounded_down(exact: Array) -> Array:
    with np.errstate(over="ignore"):  # a split of NaN from all numbers has a threshold beyond 32 bits
        rounded = exact.astype(np.float32)
    return np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)


def _walk(tree: dict[str, list[str]], node: int, first: int, nodes: list[Node], leaves: Array) -> int:
    """Number the leaves under a node from `first`, and return where they end. Leaf n is the node −1 − n."""
    if node < 0:
        leaves[first] = float(tree["leaf_value"][~node])
        return first + 1
    middle = _walk(tree, int(tree["left_child"][node]), first, nodes, leaves)
    signal, decision = int(tree["split_feature"][node]), int(tree["decision_type"][node])
    nodes.append((signal, float(tree["threshold"][node]), decision, 2**LEAVES - 1 - 2**middle + 2**first))
    return _walk(tree, int(tree["right_child"][node]), middle, nodes, leaves)


@jit
def _scores(signals: Array, nodes: Nodes) -> Array:
    scores, alive, every = np.zeros(signals.shape[1]), np.empty(BLOCK, np.uint32), np.uint32(2**LEAVES - 1)
    for first in range(0, len(scores), BLOCK):
        sums = scores[first : first + BLOCK]
        for tree, values in enumerate(nodes.values):
            for i in range(BLOCK):
                alive[i] = every
            for node in range(nodes.starts[tree], nodes.starts[tree + 1]):
                signal, threshold, mask = np.uint64(nodes.signals[node]), nodes.thresholds[node], nodes.masks[node]
                start, count = np.uint64(first), np.uint64(len(sums))
                # A loop for each case, so that the usual two stay one comparison. Every comparison with NaN is false.
                if nodes.zero_is_missing[node]:
                    for i in range(count):
                        value = signals[signal, start + i]
                        goes_right = value > threshold if abs(value) > ZERO else nodes.missing_goes_right[node]
                        alive[i] &= mask if goes_right else every
                elif nodes.missing_goes_right[node]:
                    for i in range(count):
                        alive[i] &= every if signals[signal, start + i] <= threshold else mask
                else:
                    for i in range(count):
                        alive[i] &= mask if signals[signal, start + i] > threshold else every
            for i in range(len(sums)):
                sums[i] += values[np.uint64(lowest_bit(np.int64(alive[i])))]  # type: ignore[arg-type]
    return scores
