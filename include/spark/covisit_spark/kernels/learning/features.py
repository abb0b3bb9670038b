"""The one definition of every feature. Training and prediction both call `Features.select` and `describe`.

Counts enter as shares, since the ranker learns from a part of the log and predicts from all of it.
Stored trees find their features by name, so no feature may be renamed.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.arrange import sorted_by
from covisit_spark.kernels.core.barred import with_barred
from covisit_spark.kernels.core.items import Items
from covisit_spark.kernels.core.jit import Array
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import Baskets, baskets_of, rules_of
from covisit_spark.kernels.learning.candidates import (
    POPULAR_CANDIDATES,
    HistoryVotes,
    Links,
    Sources,
    choose,
    most_reached,
)
from covisit_spark.kernels.learning.content import Content
from covisit_spark.kernels.learning.content_features import content_features
from covisit_spark.kernels.learning.counts import MAXIMA, Counts, links_of
from covisit_spark.kernels.learning.history import History, own_votes, summarise_history
from covisit_spark.kernels.learning.history_features import history_features, repeat_features, time_features
from covisit_spark.kernels.learning.item_features import Columns, item_features, recent_popularity, trend_of
from covisit_spark.kernels.learning.projection import Projection
from covisit_spark.kernels.learning.similarity_features import (
    LINK_FEATURES,
    SVD_FEATURES,
    link_features,
    svd_features,
)
from covisit_spark.kernels.learning.trees import feature_name
from covisit_spark.kernels.learning.votes import Votes, votes_of
from covisit_spark.kernels.ranking.recommend import recommend
from covisit_spark.kernels.ranking.writer import lists_of
from covisit_spark.kernels.vectors.fill_index import FillIndex
from covisit_spark.settings.method import Method
from covisit_spark.settings.prediction import Prediction

FIXED_MIX = "fixed mix"
#: Features whose names start like this gain nothing from also being given as shares of the best candidate's value.
_NO_SHARE_OF_BEST = (FIXED_MIX, "before", "links back:", "svd: an eighth", "svd: near")


class Catalogue(NamedTuple):
    """What the ranker reads of the catalogue."""

    content: Content
    #: A row per item number, from `AlikeFinder`. None if the catalogue has nothing to compare items by.
    alike: Rows | None


class Candidates(NamedTuple):
    """The items worth ranking for each of some histories."""

    #: A row per history, in the order of the fixed mix: `items`, `because`, and the history item that each is `like`.
    rows: Rows
    #: The features by name, with one 32-bit float per candidate.
    signals: Columns
    votes: Votes
    #: The histories' distinct `items`, with their `weights` in the neighbours' votes.
    histories: Rows


class Selection(NamedTuple):
    """Some histories' candidates, before they are described."""

    history: History
    #: As in `Candidates`.
    histories: Rows
    baskets: Baskets
    rows: Rows
    votes: Votes
    #: The votes that each candidate got, by name.
    columns: Columns

    def where(self, is_kept: Array) -> "Selection":
        """Only some of the candidates. A history keeps all or none, since features compare them with each other."""
        columns = {name: column[is_kept] for name, column in self.columns.items()}
        return self._replace(rows=self.rows.where(is_kept), columns=columns)


class Features:
    """Chooses candidates and computes their features, from the counts of one log. Threads may share one."""

    def __init__(
        self,
        counts: Counts,
        neighbours: Rows,
        items: Items,
        index: FillIndex,
        method: Method,
        prediction: Prediction,
        catalogue: Catalogue | None = None,
    ) -> None:
        self.counts = counts
        self.neighbours = neighbours
        self.items = items
        self.index = index
        self.method = method
        self.prediction = prediction
        self.catalogue = catalogue
        #: The most candidates for one history.
        self.count = min(max(prediction.candidates, method.top_n), len(items.users))
        self.projection = Projection(counts.factors, index, items, method) if prediction.projects else None
        self._links = _as_links(counts.links, kinds=len(links_of(prediction)))
        self._item_features = item_features(counts.tallies, len(items.users))
        self._popularity = recent_popularity(counts.tallies, self._item_features)
        self._popular = self._most_popular()
        self._sqrt_users = np.sqrt(np.maximum(items.users, 1))
        self._trend = np.ones(len(items.users), np.float32)
        #: The hour of the log's last event, if times are read.
        self._now: int | None = None
        if prediction.is_timed and "time" in prediction.signals:
            self._now = int(counts.tallies[MAXIMA[1]].max(initial=0))
            if prediction.hides_seen:
                self._trend = trend_of(self._item_features)

    def select(
        self,
        sequences: Rows,
        barred: Rows | None = None,
        mix: Mapping[str, float] | None = None,
        explain: bool = False,
        count: int | None = None,
    ) -> Selection:
        """Choose up to `count` candidates for each history; by default, as many as the trees rank.

        `sequences` has a row per history, and `barred` the items that each may not be offered. `mix` has the
        learnt weights of the votes, by `feature_name`. Without them, the fixed mix chooses. Without `explain`,
        `because` tells only which candidates are repeats.
        """
        history = summarise_history(sequences, self.counts.types, self.prediction, self.method)
        histories = with_barred(history.weighted, barred)
        baskets = baskets_of(histories, self.items, self.method)
        chosen = self._choose_candidates(history, baskets, count or self.count, mix, explain)
        return Selection(history, histories, baskets, *chosen)

    def describe(self, selection: Selection) -> Candidates:
        """Compute the candidates' features, for the trees."""
        history, histories, baskets, candidates, votes, columns = selection
        may_repeat = not self.prediction.hides_seen

        features = {name: column for name, column in columns.items() if name not in ("own", "popular")}
        features |= self._similarity_features(baskets._replace(weights=history.main_weights), candidates)
        features |= _shares_of_best(features, candidates)
        features["place in the mix"] = candidates.ranks
        features |= {name: column.take(candidates.items) for name, column in self._item_features.items()}
        features |= history_features(history, candidates, self._item_features)
        if may_repeat:
            features |= repeat_features(history, candidates)
        if self._now is not None:
            features |= time_features(history, candidates, self._item_features, self._now, may_repeat)
        if self.catalogue:
            features |= content_features(self.catalogue.content, history, candidates)
        features = {name: column.astype(np.float32, copy=False) for name, column in features.items()}
        return Candidates(candidates, features, votes, histories)

    def votes(self, sequences: Rows, count: int) -> tuple[Rows, Columns]:
        """Up to `count` items for each history, and what each kind of vote would add to them at a weight of 1."""
        selection = self.select(sequences, count=max(count, self.count))
        pool = selection.rows
        names = selection.votes.names
        values = np.array([selection.columns[name] for name in names])
        shares = values / pool.row_maximum(values, at_least=1e-30) * self._trend[pool.items]
        return pool, dict(zip(map(feature_name, names), shares, strict=True))

    def _most_popular(self) -> Rows:
        """A row per group: the items that are candidates for every history. Empty without popular fill."""
        offered = Rows(self.index.popular_starts, {"items": self.index.popular})
        has_events = self.items.users[offered.items] > 0
        offered = offered.where(has_events & ("popular" in self.method.fill))
        return sorted_by(offered, -self._popularity[offered.items]).head(POPULAR_CANDIDATES)

    def _whole_lists(self, history: History) -> dict[str, Rows]:
        """Lists of `items` and `score` whose entries are candidates, by name."""
        method = replace(self.method.unmerchandised(), top_n=self.count, fill=(), cap=None)
        lists = {"neighbours": recommend(history.weighted, self.neighbours, self.items, self.index, method, False)}
        if self.projection:
            weights = history.weightings.get("recent", history.main_weights)
            lists |= self.projection.lists(history.weighted.with_columns(weights=weights), self.items, method)
        return lists

    def _choose_candidates(
        self, history: History, baskets: Baskets, count: int, mix: Mapping[str, float] | None, explain: bool
    ) -> tuple[Rows, Votes, Columns]:
        """Each history's candidates, the kinds of vote, and the votes that they got, by name."""
        alike = self.catalogue.alike if self.catalogue else None
        by_name = self._whole_lists(history)
        lists = Rows.concat(list(by_name.values()))
        votes = votes_of(history, self.prediction, alike is not None, list(by_name))
        sources = Sources(
            links=self._links,
            alike=_as_links(alike or Rows.empty(0, "items", "strength"), kinds=1),
            lists=lists_of(lists),
            list_scores=lists.columns["score"],
            popular=lists_of(self._popular),
            popularity=self._popularity,
            trend=self._trend,
        )
        history_votes = HistoryVotes(
            weights=np.stack(list(history.weightings.values()), axis=1).astype(np.float32),
            own=own_votes(history, self.counts, self.prediction, self._item_features),
            explain=explain,
        )
        rules = rules_of(self.items, self.method)
        longest_history = int(history.weighted.lengths.max(initial=0))
        reach = most_reached(longest_history, sources.links.kinds, len(votes.layout.hops), len(by_name) * self.count)
        capacity = min(reach, len(self.items.users) + 1)

        weights = np.array([mix.get(feature_name(name), 0) for name in votes.names], np.float32) if mix else votes.mix
        starts, items, because, like, columns = choose(
            baskets, history_votes, sources, rules, votes.layout, weights, count, capacity
        )
        end = starts[-1]
        candidates = Rows(starts, {"items": items[:end], "because": because[:end], "like": like[:end]})
        return candidates, votes, dict(zip([*votes.names, FIXED_MIX], columns[:, :end], strict=True))

    def _similarity_features(self, baskets: Baskets, candidates: Rows) -> Columns:
        by_links = link_features(baskets, lists_of(candidates), self._links, len(self._sqrt_users))
        features = dict(zip(LINK_FEATURES, by_links, strict=True))
        if self.projection or self.method.needs_svd:
            index = self.projection.index if self.projection else self.index
            by_svd = svd_features(baskets, lists_of(candidates), index, self._sqrt_users)
            features |= zip(SVD_FEATURES, by_svd, strict=True)
        return features


def _as_links(links: Rows, kinds: int) -> Links:
    return Links(links.starts, links.items, links.columns["strength"], kinds)


def _shares_of_best(features: Columns, candidates: Rows) -> Columns:
    """Each feature again, divided by its highest value among the same history's candidates."""
    names = [name for name in features if not name.startswith(_NO_SHARE_OF_BEST)]
    values = np.array([features[name] for name in names])
    shares = values / candidates.row_maximum(values, at_least=1e-12)
    return {f"{name}, of the best": share for name, share in zip(names, shares, strict=True)}
