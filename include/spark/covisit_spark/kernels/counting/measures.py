"""How a pair is scored. Pruning relies on each measure rising with co (or its own sum) and falling with L(b)."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.jit import Array
from covisit_spark.settings.method import Method


class Evidence(NamedTuple):
    """What is known of some pairs (a, b), in 64-bit floats."""

    co: Array  # with a decay, the sum of what the groups count
    a: Array  # L(a)
    b: Array  # L(b)
    users: float  # U
    expected: Array = np.empty(0)  # only where the measure declares it
    walk: Array = np.empty(0)
    swing: Array = np.empty(0)


def jaccard(pair: Evidence, method: Method) -> Array:
    """The users who have both items, as a share of those who have either."""
    return np.asarray(pair.co / (pair.a + pair.b - pair.co))


def probabilistic(pair: Evidence, method: Method) -> Array:
    """Jojic, Shukla and Bhosarekar, "A probabilistic definition of item similarity" (RecSys 2011), shrunk."""
    return np.asarray(pair.co / (pair.expected + method.shrink))


def excess(pair: Evidence, method: Method) -> Array:
    """How far co exceeds what chance would give, in units of its shrunk standard deviation."""
    return np.asarray((pair.co - pair.expected) / np.sqrt(pair.expected + method.shrink))


def cosine(pair: Evidence, method: Method) -> Array:
    """co over the geometric mean of L(a) and L(b). `asymmetry` is the weight of L(b) in that mean."""
    return np.asarray(pair.co / (pair.a ** (1 - method.asymmetry) * pair.b**method.asymmetry))


def conditional(pair: Evidence, method: Method) -> Array:
    """The share of a's users who also have b."""
    return np.asarray(pair.co / pair.a)


def lift(pair: Evidence, method: Method) -> Array:
    """How many times as common b is among a's users as among all users."""
    return np.asarray(pair.co * pair.users / (pair.a * pair.b))


def llr(pair: Evidence, method: Method) -> Array:
    """The log-likelihood ratio, 2·Σ k·ln(k·U / (row·column)), negative where b is rarer with a than without."""
    co = pair.co
    a = pair.a
    b = pair.b
    users = np.maximum(pair.users, a + b - co)  # a group that holds both but does not count is in two cells
    surplus = co * users - a * b  # k·U − row·column is this, or minus this, in all four cells

    def term(k: Array, margins: Array, sign: int) -> Array:
        # A fractional co can round a cell that is all but empty to either side of 0.
        excess = np.divide(sign * surplus, margins, out=np.zeros(len(k)), where=(k > 0) & (margins > 0))
        return np.asarray(k * np.log1p(excess, out=np.zeros(len(k)), where=excess > -1))

    agree = term(co, a * b, 1) + term(users - a - b + co, (users - a) * (users - b), 1)
    differ = term(a - co, a * (users - b), -1) + term(b - co, (users - a) * b, -1)
    return np.asarray(2 * np.sign(surplus) * (agree + differ))


def walk(pair: Evidence, method: Method) -> Array:
    """RP3β: a step from a to a user and on to b, so that busy users count less."""
    return np.asarray(pair.walk / (pair.a**method.walk.origin * pair.b**method.walk.popularity))


def swing(pair: Evidence, method: Method) -> Array:
    """Summed while counting, in swing.py."""
    return pair.swing
