"""`covisit evaluate`: the lists' figures beside those of recommending the most popular items."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from covisit.accuracy.metrics import Estimate, estimate, score_lists
from covisit.accuracy.split import Split
from covisit.accuracy.truth import Truth, next_items, numbers_of, truth_of
from covisit.memory.events import places
from covisit.memory.interactions import Interactions, prepare
from covisit.memory.model import Model
from covisit.settings import Settings
from covisit_spark.errors import CovisitError
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows, starts_of
from covisit_spark.kernels.core.rules import alone
from covisit_spark.kernels.ranking.fill import fill
from covisit_spark.settings.method import Blend, Svd


@dataclass(frozen=True)
class Report:
    split: str
    top_n: int
    users: int  # whose lists were scored
    skipped_users: int  # with held-out events, but no history or no new item
    covisit: dict[str, Estimate]
    popular: dict[str, Estimate]

    def as_json(self) -> dict[str, Any]:
        figures = {"covisit": self.covisit, "popular": self.popular}
        return asdict(self) | {who: {name: e._asdict() for name, e in own.items()} for who, own in figures.items()}


def evaluate(
    split: Split, catalogue: pa.Table | None, settings: Settings, seed: int = 0, exported: pa.Table | None = None
) -> Report:
    """Score the lists of `settings`, or else `exported` user lists (user_id, rank, item_id) made from `split.train`."""
    log, top_n = prepare(split.train, catalogue, settings), settings.top_n
    model, truth = Model(log, settings.method), truth_of(log, split.test)
    lists = model.user_lists(truth.users, explain=False) if exported is None else _aligned(exported, log, truth.users)
    own = _figures(lists, truth, log, top_n)
    popular = _figures(_popular(model, log.histories.take(truth.users)), truth, log, top_n)
    if exported is None:
        last, following = next_items(log, truth, seed)
        wanted, rows = np.unique(last, return_inverse=True)
        for figures, similar in ((own, model.item_lists(wanted)), (popular, _popular(model, alone(wanted)))):
            figures["next_item_hit_rate"] = estimate(score_lists(similar.take(rows), alone(following), top_n).hit_rate)
    skipped = len(np.unique(split.test.users)) - len(truth.users)
    return Report(split.how, top_n, len(truth.users), skipped, own, popular)


def _figures(lists: Rows, truth: Truth, log: Interactions, top_n: int) -> dict[str, Estimate]:
    lists = lists.select("items").head(top_n)
    popularity = np.append(log.popularity, 0)  # every later number is an item without events
    listed, chosen = (_means(rows, popularity.take(rows.items, mode="clip")) for rows in (lists, truth.chosen))
    return {
        **{name: estimate(values) for name, values in score_lists(lists, truth.chosen, top_n)._asdict().items()},
        "coverage": Estimate(float(np.isin(np.arange(len(log.popularity)), lists.items).mean())),
        "popularity_bias": estimate(listed / (chosen.mean() or 1), most=np.inf),
    }


def _means(rows: Rows, values: Array) -> Array:
    """Of each row that is not empty."""
    lengths = rows.lengths
    sums = np.bincount(rows.spread(np.arange(rows.count)), values, rows.count)
    return np.asarray(sums[lengths > 0] / lengths[lengths > 0])


def _popular(model: Model, histories: Rows) -> Rows:
    """The most popular items, under the same rules."""
    plain = model.varied(replace(model.method, fill=("popular",), blend=Blend(), svd=Svd()))
    return fill(
        Rows.empty(histories.count, "items"), histories, plain.items, plain.fill_index, plain.method, for_users=True
    )


def _aligned(exported: pa.Table, log: Interactions, users: Array) -> Rows:
    rows = places(exported["user_id"], log.events.user_ids.take(users))
    if not (rows >= 0).any():
        raise CovisitError("--lists holds no user of the test file. Give the user_recommendations built from INPUT.")
    order = np.lexsort((np.asarray(exported["rank"]), rows))[np.count_nonzero(rows < 0) :]
    codes = places(exported["item_id"], log.events.item_ids)[order]
    items = np.where(codes >= 0, numbers_of(log, codes), len(log.item_ids) + len(log.events.item_ids))
    return Rows(starts_of(np.bincount(rows[order], minlength=len(users))), {"items": items})
