"""`covisit evaluate`: the lists' figures beside those of the most popular items, and of any given lists."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from covisit.accuracy.cases import Cases
from covisit.accuracy.given import Given, aligned
from covisit.accuracy.metrics import Estimate, estimate, score_lists
from covisit.accuracy.split import Split
from covisit.accuracy.users import next_items, user_cases
from covisit.memory.interactions import prepare
from covisit.memory.model import Model
from covisit.settings import Settings
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import alone
from covisit_spark.kernels.ranking.fill import fill
from covisit_spark.settings.method import Blend, Svd


@dataclass(frozen=True)
class Report:
    split: str
    top_n: int
    users: int  # whose lists were scored
    skipped_users: int  # with held-out events, but no history or no new item
    #: `covisit` and `popular`; with given lists also `lists`, and `difference`, which is covisit's less theirs.
    columns: dict[str, dict[str, Estimate]]

    def as_json(self) -> dict[str, Any]:
        columns = {who: {name: one._asdict() for name, one in own.items()} for who, own in self.columns.items()}
        return {name: value for name, value in vars(self).items() if name != "columns"} | columns


def evaluate(
    split: Split, catalogue: pa.Table | None, settings: Settings, seed: int = 0, given: Given | None = None
) -> Report:
    log, top_n = prepare(split.train, catalogue, settings), settings.top_n
    model, cases = Model(log, settings.method), user_cases(log, split.test)
    theirs = given and aligned(given, cases, top_n)
    columns = _columns(cases, model.user_lists(cases.keys, explain=False), theirs, _popular(model, cases.barred), top_n)
    last, following = next_items(log, split.test, seed)
    wanted, rows = np.unique(last, return_inverse=True)
    for who, similar in (("covisit", model.item_lists(wanted)), ("popular", _popular(model, alone(wanted)))):
        hits = score_lists(similar.take(rows), alone(following), top_n).hit_rate
        columns[who]["next_item_hit_rate"] = estimate(hits, cases.customers)
    return Report(split.how, top_n, len(cases.keys), cases.skipped, columns)


def _columns(cases: Cases, own: Rows, theirs: Rows | None, popular: Rows, top_n: int) -> dict[str, dict[str, Estimate]]:
    columns = {"covisit": cases.figures(own, top_n)}
    if theirs:
        ahead, behind = (cases.scores(lists, top_n)._asdict() for lists in (own, theirs))
        columns["lists"] = cases.figures(theirs, top_n)
        columns["difference"] = {name: estimate(ahead[name] - behind[name], cases.customers, -1) for name in ahead}
    return columns | {"popular": cases.figures(popular, top_n)}


def _popular(model: Model, histories: Rows) -> Rows:
    """The most popular items, under the same rules."""
    plain = model.varied(replace(model.method, fill=("popular",), blend=Blend(), svd=Svd()))
    return fill(
        Rows.empty(histories.count, "items"), histories, plain.items, plain.fill_index, plain.method, for_users=True
    )
