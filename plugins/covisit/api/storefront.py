"""What the API asks of a recommender beyond a history's list: filters, stored users, carts and best sellers."""

from base64 import b64decode
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covisit.api.expiry import Expiry
from covisit.api.schema import MOST_ITEMS
from covisit.files.shown import shown_attributes
from covisit.memory.archive import Parts
from covisit.memory.recommender import Recommender, Wish
from covisit_spark.kernels.core.attributes import matching, names_in
from covisit_spark.kernels.core.items import PREFIX, Items, attribute, describe
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import DTYPES, Rows, starts_of
from covisit_spark.kernels.core.rules import alone
from covisit_spark.kernels.learning.trails import in_order, last_steps, trails_of
from covisit_spark.kernels.lists.roster import items_of, under
from covisit_spark.kernels.ranking.fill import fill, source_names
from covisit_spark.kernels.ranking.merchandise import merchandise
from covisit_spark.kernels.ranking.recommend import recommend
from covisit_spark.kernels.ranking.similar import similar_lists
from covisit_spark.kernels.ranking.votes import best_of
from covisit_spark.kernels.vectors.fill_index import FillIndex, build_fill_index
from covisit_spark.settings.lists import ALL, BEST_SELLERS, PER_ITEM, Chart
from covisit_spark.settings.merchandising import SIMILAR_ITEMS, USER_RECOMMENDATIONS, spelled
from covisit_spark.settings.method import Blend, Method, Trend

Entry = dict[str, Any]
Entries = list[Entry]


class _ListRules(NamedTuple):
    """What the kernels need to rank or fill one list, in the model's item numbers."""

    items: Items
    fill_index: FillIndex
    method: Method


class Storefront:
    """All that takes long is done as it is made, so that no request waits for it.

    It has the pins and boosts that hold on the day when it is made.
    """

    def __init__(self, parts: Parts, listed: Container[str]) -> None:
        """`parts` are as steps/served_model.py gives them, and `listed` is `serving.attributes`."""
        built = Recommender.of(parts)
        self.expiry = Expiry(built.settings)
        model = self.recommender = replace(built, settings=built.settings.on(self.expiry.today()))
        last_days = [rule.until for rules in (model.method.pin, model.method.boost) for rule in rules if rule.until]
        self._last_day = min(last_days, default=None)
        table, definitions = model.table, model.settings.definitions
        self.definitions = {each.name: each for each in definitions}
        self.methods = {each.name: each.method for each in definitions}
        self._logged: Array = parts["logged"] if model.ranker else np.empty(0)
        shown = [name for name in shown_attributes(names_in(table), listed) if name != model.method.vectors]
        self._attributes = table.select([PREFIX + name for name in shown]).rename_columns(shown)
        self._columns: dict[str, tuple[Array, dict[str, list[int]]]] = {}
        self._rules = {
            each.name: self._rules_of(each.method if each.shape == PER_ITEM else replace(each.method, fill=()))
            for each in definitions
            if each.name not in (USER_RECOMMENDATIONS, BEST_SELLERS)
        }
        index = self._rules[SIMILAR_ITEMS].fill_index
        self._similar_index = index.lending(model.neighbours) if model.method.borrows else index
        self._ended_boosts = {name: self._ended_factors(built.method, name) for name in self._rules}

        self._by_id = np.asarray(pc.sort_indices(model.ids), np.int32)  # which is how a chart's ties go
        scores = np.asarray(parts.get("sellers", table["users"]), np.float64)[self._by_id]
        sold = np.flatnonzero(scores > 0).astype(np.int32)
        self._sales = Rows(np.array([0, len(sold)]), {"items": sold, "score": scores[sold]})
        self._charts = self._charts_by_list()

        # The first lists load the kernels. They are long, so that they need every kind of fill.
        history, long = model.read([model.ids[:1].to_pylist()]), Wish(MOST_ITEMS)
        model.lists(history, long)
        self.best_sellers(USER_RECOMMENDATIONS, long)
        for item in model.ids[:1].to_pylist():
            self.similar_items(item, long)
        for each in definitions:
            if each.shape == PER_ITEM:
                self.filled(each.name, self.summed(each.name, history, {}, long), self.distinct(history), long)

    @property
    def is_outdated(self) -> bool:
        """Whether one of its pins or boosts has ended since it was made."""
        return self._last_day is not None and self._last_day < self.expiry.today()

    def entries(self, rows: Rows, method: Method | None = None) -> Entries:
        """One list as the API gives it. Without the `method` that made it, it is of best sellers."""
        if method:
            names = source_names(method)
            sources = [names[source] for source in rows.columns["source"]]
        else:
            sources = [BEST_SELLERS] * len(rows.items)
        scores = rows.columns["score"].astype(np.float32).astype(str)  # with a float's digits, as the stored lists have
        ids = self.recommender.ids.take(rows.items).to_pylist()
        cells = zip(ids, scores, sources, self.attributes(rows.items), strict=True)
        return [
            {"item_id": item, "rank": rank, "score": float(score), "source": source, "attributes": own}
            for rank, (item, score, source, own) in enumerate(cells, 1)
        ]

    def family_of(self, item: str) -> int | str:
        """The same for all variants of a product. An item that the model does not know is a family of its own."""
        number = self.recommender.numbers.get(item)
        return item if number is None else int(self.recommender.items.head[number])

    def unboosted(self, name: str, item: str, score: float) -> float:
        """A stored score without the boosts that have ended. One that a factor of 0 wiped out stays 0."""
        factors, numbers = self._ended_boosts[name], self.recommender.numbers
        if factors is None or item not in numbers:
            return score
        return score / (float(factors[numbers[item]]) or 1.0)

    def measured_sources(self, name: str) -> set[str]:
        """Those of a list's entries that are not fill."""
        method = self.methods[name]
        return {method.measure, "svd"} if method.svd.mode == "merge" else {method.measure}

    def attributes(self, numbers: Array) -> list[dict[str, Any]]:
        return list(self._attributes.take(numbers).to_pylist()) if self._attributes.num_columns else [{}] * len(numbers)

    def allowed(self, exclude: Iterable[str], where: Mapping[str, Sequence[str]]) -> Array | None:
        """The items that have one of the values in each column, less the excluded and their variants. None for all."""
        numbers, head = self.recommender.numbers, self.recommender.items.head
        barred = [numbers[item] for item in exclude if item in numbers]
        if not barred and not where:
            return None
        allowed = np.ones(len(head), np.bool_)
        allowed[head[barred]] = False
        allowed = allowed[head]
        for name, values in where.items():
            allowed &= self._having(name, values)
        return allowed

    def after(self, record: Mapping[str, Any], history: Rows) -> Rows:
        """A user's stored history, and then one that `Recommender.read` gave."""
        model = self.recommender
        if not model.ranker:
            items = np.array([*record["items"], *history.items], np.int32)
            weights = np.array([*(record["weights"] or [1.0] * len(record["items"])), *history.columns["weights"]])
            order = np.lexsort((-weights, items))
            held, firsts = np.unique(items[order], return_index=True)
            return Rows(np.array([0, len(held)]), {"items": held, "weights": weights[order[firsts]]})
        columns: dict[str, Array] = {
            name: np.frombuffer(b64decode(text), np.dtype(DTYPES[name]).newbyteorder(">")).astype(DTYPES[name])
            for name, text in record.items()
        }
        events = Rows(np.array([0, len(columns["items"])]), columns | {"items": self._logged[columns["items"]]})
        prediction = model.settings.prediction
        earlier = trails_of(events, prediction, len(model.ids))
        # Where events have no order, the ranker learnt from histories that are all one step.
        steps = int(last_steps(earlier)[0] + 1) * (prediction.is_ordered or prediction.predict == "next_basket")
        both = earlier.extend(history.with_columns(moment=history.columns["moment"] + steps))
        return in_order(both)

    def summed(self, name: str, history: Rows, lists: Mapping[str, Sequence[Any]], wish: Wish) -> Rows:
        """A cart's list, with an item list's published entries as the neighbours. Only the measured ones vote."""
        (items, index, method), numbers = self._rules[name], self.recommender.numbers
        voting = self.measured_sources(name)
        published = {items.head[numbers[item]]: entries for item, entries in lists.items()}
        lengths, cells = np.zeros(len(numbers), np.int64), []
        for a in sorted(published):
            entries = [each for each in published[a] if each["source"] in voting and each["similar_id"] in numbers]
            lengths[a] = len(entries)
            for each in entries:
                item = each["similar_id"]
                cells.append((numbers[item], each["co_count"], self.unboosted(name, item, each["score"])))
        table = np.array(cells, [(column, DTYPES[column]) for column in ("items", "co", "score")])
        neighbours = Rows(starts_of(lengths), {column: table[column].copy() for column in ("items", "co", "score")})

        # The cart stands for a user, and gets the pins of each of its items. Published scores are boosted already.
        held = {None, *self.recommender.ids.take(history.items).to_pylist()}
        pins = tuple(
            replace(pin, list=USER_RECOMMENDATIONS, key=pin.key and name) if pin.key in held else pin
            for pin in method.pin
        )
        items, method = wish.of(items, replace(method, pin=pins, boost=()))
        return recommend(self.distinct(history), neighbours, items, index, method, keys=pa.array([name]))

    def similar_items(self, item: str, wish: Wish) -> Rows:
        """An item's list, made again from its stored neighbours."""
        items, _, method = self._rules[SIMILAR_ITEMS]
        items, method = wish.of(items, method)
        wanted, stored = np.array([self.recommender.numbers[item]], np.int32), self.recommender.neighbours
        heads = items.head[wanted]
        neighbours = stored.take(heads) if heads[0] < stored.count else Rows.empty(1, "items", "co", "score")
        neighbours = neighbours.where(items.eligible[neighbours.items])
        return similar_lists(wanted, neighbours, items, self._similar_index, method)

    def filled(self, name: str, rows: Rows, history: Rows, wish: Wish, for_users: bool = True) -> Rows:
        """One list at the wished length, under its rules: by its own fill, or without one by popular items."""
        items, index, method = self._rules[name]
        items, method = wish.of(items, _with_fill(method))
        return fill(rows, history, items, index, method, for_users)

    def best_sellers(self, name: str, wish: Wish, group: str = ALL) -> Rows:
        """One row of `items` and `score`: a group's chart, in the place of a list and under its rules too."""
        wish = wish if wish.allowed is None else wish._replace(allowed=wish.allowed[self._by_id])
        items, method = wish.of(*self._charts[name])
        sales, chart = self._sales, self.definitions[name].recipe
        if group != ALL and isinstance(chart, Chart) and chart.by:
            sales = sales.where(self._having(chart.by, [group])[self._by_id[sales.items]])
        best = best_of(alone(np.arange(1)), sales, items, method)
        best = merchandise(best, Rows.empty(1, "items"), items, None, method, False, pa.array([group]))
        return best.with_columns(items=self._by_id[best.items])

    def distinct(self, history: Rows) -> Rows:
        """The items of a history, each once."""
        if not self.recommender.ranker:
            return history
        held = np.unique(history.items)
        return Rows(np.array([0, len(held)]), {"items": held})

    def _rules_of(self, method: Method) -> _ListRules:
        model, is_first = self.recommender, method == self.recommender.method
        pins = tuple(pin for pin in method.pin if pin.list == SIMILAR_ITEMS)
        boosts = tuple(replace(boost, list=None) for boost in method.boosts(SIMILAR_ITEMS))
        method = replace(method, blend=Blend(), trend=Trend(), pin=pins, boost=boosts)
        items = describe(under(model.table, method), method)
        if is_first and not model.method.boost:
            index = model.fill_index
        else:
            index = build_fill_index(*model.factors, items, _with_fill(method))
        return _ListRules(items, index, method)

    def _ended_factors(self, built: Method, name: str) -> Array | None:
        """Per item number, the product of a list's boosts that have ended. None if none has."""
        table = self.recommender.table
        ended = [boost for boost in built.boosts(name) if boost not in self.recommender.method.boost]
        if not ended:
            return None
        factors = np.ones(table.num_rows)
        for boost in ended:
            factors[matching(table, boost.where)] *= boost.factor
        return factors

    def _charts_by_list(self) -> dict[str, tuple[Items, Method]]:
        top, roster = self.recommender.method, self.recommender.table.drop_columns("users").take(self._by_id)
        chart = self.methods.get(BEST_SELLERS) or Method(variant_of=top.variant_of, max_idle_days=top.max_idle_days)
        methods = {
            name: replace(chart, block=(*chart.block, *own.block), cap=(*{*chart.caps, *own.caps},), top_n=own.top_n)
            for name, own in self.methods.items()
        }
        described = {method: items_of(roster, method) for method in set(methods.values())}
        return {name: (described[method], method) for name, method in methods.items()}

    def _having(self, name: str, values: Sequence[str]) -> Array:
        """Per item number, whether it has one of the values in this column."""
        codes, known = self._coded(name)
        return np.isin(codes, [code for value in values for code in known.get(spelled(value), ())])

    def _coded(self, name: str) -> tuple[Array, dict[str, list[int]]]:
        if name.lower() not in self._columns:
            coded = attribute(self.recommender.table, name, "where").dictionary_encode(null_encoding="encode")
            known: dict[str, list[int]] = {}
            for code, value in enumerate(coded.dictionary.to_pylist()):
                if value is not None:
                    known.setdefault(spelled(value), []).append(code)
            self._columns[name.lower()] = np.asarray(coded.indices), known
        return self._columns[name.lower()]


def _with_fill(method: Method) -> Method:
    return method if method.fill else replace(method, fill=("popular",))
