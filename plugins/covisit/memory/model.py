"""The DAG's lists from a log in memory, by the same kernels in one process."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covisit.memory import results
from covisit.memory.events import places
from covisit.memory.fitted import Fitted
from covisit.memory.ranking import counts_of, trails_in
from covisit.memory.recommender import Ranker, Recommender
from covisit.memory.results import Made, in_parts
from covisit.memory.threads import batches, each
from covisit.memory.training import sample_limit, train
from covisit.settings.lists import why_empty
from covisit_spark.figures import Training
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.learning.ranker import ranked_lists
from covisit_spark.kernels.learning.signals import Signals
from covisit_spark.kernels.learning.trails import held_by
from covisit_spark.kernels.learning.trees import Trees
from covisit_spark.settings.lists import PER_ITEM, Definition, Grouping

logger = logging.getLogger(__name__)


class Model(Fitted):
    """The lists as frames, each made when it is first asked for."""

    @property
    def columns(self) -> dict[str, str]:
        """The frame's column that was read for each role, such as {"user": "CustomerID", "item": "StockCode"}."""
        return dict(self.log.events.columns)

    @property
    def dropped(self) -> dict[str, int]:
        """How many of the frame's rows were left out, by reason."""
        return dict(self.log.logged.dropped)

    def similar_items(self) -> pd.DataFrame:
        """item_id, rank, similar_id, score, source and co_count, by id and rank."""
        return self._similar_items.frame()

    def user_recommendations(self) -> pd.DataFrame:
        """user_id, rank, item_id, score, source and because_id, by id and rank."""
        return self._user_recommendations.frame()

    def recommend(self, items: Iterable[object]) -> pd.DataFrame:
        """rank, item_id, score, source and because_id for a history, oldest first. Unknown items are ignored.

        An event is an id, or {"item_id": …, "event": …}. A list of these is one basket.
        """
        lists = self.recommender.lists(self.recommender.read([items]))
        return results.frame([results.explained(lists, self.log.item_ids, self.method)])

    def recommend_many(self, histories: Iterable[Iterable[object]]) -> pd.DataFrame:
        """history (its place in the input, from 0), rank, item_id and score. Each is as `recommend` takes it."""
        recommender, rows = self.recommender, self.recommender.read(histories)
        parts = each(lambda some: recommender.lists(rows.take(some), explain=False), batches(np.arange(rows.count)))
        lists = Rows.concat(parts)
        places = {"history": lists.spread(np.arange(lists.count))}
        return results.frame([places | results.ranked(lists, self.log.item_ids)])

    @cached_property
    def recommender(self) -> Recommender:
        """All that was learnt, without the events."""
        settings, index = replace(self.log.settings, **vars(self.method)), self.fill_index
        ranker = None if self.is_plain else Ranker(self.signals.counts, self.trees)
        factors, built = (index.values, index.vectors, index.pieces), (self.items, index)
        return Recommender(settings, self.table, self.stored, factors, ranker, self.training, built)

    @property
    def training(self) -> Training | None:
        """Whether the ranker is used, its held-out gain and the signals that matter. None if it is not enabled."""
        return self._trained[0]

    @property
    def trees(self) -> Trees | None:
        return self._trained[1]

    @property
    def trails(self) -> Rows:
        """A row per customer of the packed log."""
        return self._part("trails", None, lambda _: trails_in(self))

    @cached_property
    def signals(self) -> Signals:
        counts = self._part("links", None, lambda _: counts_of(self, self.trails, self.further.packed))
        return Signals(counts, self.stored, self.items, self.fill_index, self.method, self.log.settings.prediction)

    @property
    def is_plain(self) -> bool:
        """Whether users' lists come from the neighbours' votes alone."""
        return self.log.settings.prediction.hides_seen and self.trees is None

    def user_lists(self, users: Array, explain: bool = True) -> Rows:
        """The lists of some user codes."""
        if self.is_plain:
            return self.voted_lists(users, explain)
        ids = self.log.events.user_ids.take(users)
        return self.trail_lists(self.trails.take(places(ids, self.further.packed.user_ids)), explain, ids)

    def trail_lists(self, trails: Rows, explain: bool = True, keys: pa.Array | None = None) -> Rows:
        if self.is_plain:
            return self.summed(held_by(trails).rows, np.arange(trails.count), explain, keys)
        trees, signals = self.trees, self.signals

        def lists(some: Array) -> Rows:
            return ranked_lists(trails.take(some), signals, trees, explain, None if keys is None else keys.take(some))

        return Rows.concat(each(lists, batches(np.arange(trails.count))))

    @cached_property
    def _trained(self) -> tuple[Training | None, Trees | None]:
        if not self.log.settings.prediction.learns:
            return None, None
        settings = replace(self.log.settings, **vars(self.method))
        log = self.further.packed
        sample = log.take(np.flatnonzero(log.keys < sample_limit(len(log.events.items), settings)))
        training, text = train(sample, self.further.item_ids, self.log.catalogue, settings)
        logger.log(logging.INFO if training.is_used else logging.WARNING, "%s", training.verdict)
        return training, Trees(text) if text else None

    def made(self, definition: Definition) -> Made:
        """Any list, which is not kept."""
        if definition.recipe:
            return self.further.made(definition)
        items, ids = self.log.item_ids, self.log.events.user_ids
        if definition.shape == PER_ITEM:
            return results.per_item(self._item_lists(self.log.by_id), items, self.method)
        users = np.asarray(pc.sort_indices(ids), np.int64)
        users = users[self.log.histories.lengths[users] > 0]
        parts = in_parts(users, self.user_lists(users))
        return Made("user_id", ids, parts, lambda some: results.explained(some, items, self.method))

    @cached_property
    def _similar_items(self) -> Made:
        return self.made(self.log.settings.definitions[0])

    @cached_property
    def _user_recommendations(self) -> Made:
        return self.made(self.log.settings.definitions[1])

    # Last, since within the class it hides the built-in of its name.
    def list(self, name: str) -> pd.DataFrame:
        """Any list by its name, by key and rank. `bought_together` has the columns of `similar_items`, for example."""
        definition = self.log.settings.definition(name)
        if definition.recipe is None:
            return self.similar_items() if definition.shape == PER_ITEM else self.user_recommendations()
        frame = self._part(f"list {name}", definition, self.made).frame()
        if frame.empty and isinstance(definition.recipe, Grouping):
            logger.warning("%s.", why_empty(definition, self.log.settings.sources))
        return frame
