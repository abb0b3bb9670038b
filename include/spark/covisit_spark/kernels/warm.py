"""`python -m covisit_spark.kernels.warm` compiles every kernel into the cache, in the order that a build needs them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from covisit_spark.kernels.core.items import describe
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.core.rules import baskets_of
from covisit_spark.kernels.counting.basic import first_seen, number
from covisit_spark.kernels.counting.count import FEW, count
from covisit_spark.kernels.counting.expected import expected
from covisit_spark.kernels.counting.grouped import GroupCounter
from covisit_spark.kernels.counting.groups import groups_of
from covisit_spark.kernels.counting.log import pack
from covisit_spark.kernels.learning.counts import Counts, Linker, interleaved, links_of, tallies_of
from covisit_spark.kernels.learning.ranker import ranked_lists
from covisit_spark.kernels.learning.signals import Signals
from covisit_spark.kernels.learning.trails import trails_of
from covisit_spark.kernels.learning.trees import Trees
from covisit_spark.kernels.ranking.blend import queries_of
from covisit_spark.kernels.ranking.recommend import recommend
from covisit_spark.kernels.ranking.similar import neighbours, similar_lists
from covisit_spark.kernels.vectors.fill_index import build_fill_index
from covisit_spark.kernels.vectors.pieces import pieces
from covisit_spark.kernels.vectors.projection import plain_scaling
from covisit_spark.kernels.vectors.svd import Multiplier, decompose
from covisit_spark.settings.lists import Grouping
from covisit_spark.settings.merchandising import NewItems, Pin
from covisit_spark.settings.method import Cap, Method, Svd
from covisit_spark.settings.prediction import Prediction


def warm() -> None:
    method = Method(same=("city",), fill=("svd", "attributes", "popular"))
    table = pa.table({"users": [1, 1, 2, 0], "eligible": [True] * 4, "attribute.city": ["x"] * 4})
    items, wanted = describe(table, method), np.arange(4, dtype=np.int32)
    histories = Rows(np.array([0, 2, 4]), {"items": np.array([0, 2, 1, 2], np.int32)})
    pairs = count(histories, wanted, items, method)
    expected(pairs.with_constants(fi=1), pairs.with_constants(fu=1, users=1), 1.0)
    values, vectors = decompose(Multiplier(histories, items.users, method), items.users, method)
    index = build_fill_index(values, vectors, pieces(histories, items.active), items, method)
    stored = neighbours(wanted, pairs, items, index, method, histories.count)
    similar_lists(wanted, stored, items, index, method)
    recommend(histories, stored, items, index, method)
    # What only large catalogues and `fit` need.
    queries_of(baskets_of(histories, items, method), index, plain_scaling(index))
    similar_lists(wanted, stored, items, index, replace(method, svd=Svd(search=1)))
    many = describe(pa.table({"users": np.ones(FEW + 1, np.int64), "eligible": np.ones(FEW + 1, bool)}), Method())
    count(histories, wanted, many, Method())
    first_seen(np.arange(2), 0, 2)
    number(histories.items, histories.items, 3, np.arange(3), None)
    # What only text and merchandising need.
    named = table.append_column("item_id", [list("abcd")]).append_column("attribute.name", [["x"] * 4])
    shop = Method(fill=("text",), text=("name",), cap=Cap("name", 9), new_items=NewItems(1), pin=(Pin("d"),))
    for rules in (shop, replace(shop, fill=(), text=())):
        stock = describe(named, rules)
        similar_lists(wanted, stored, stock, build_fill_index(None, None, None, stock, rules), rules)
    # What only further lists need.
    log = pack(pa.table({"user": ["u", "u"], "item": [0, 1]}), (), 30, None)
    GroupCounter(groups_of(log, Grouping(), None), items, method, Grouping()).count(wanted)

    # What only the ranker needs.
    prediction = Prediction()
    trails = trails_of(log.events, prediction, items.active)
    links = [Linker(link, trails, log.keys, (), items, method).rows(wanted) for link in links_of(prediction).values()]
    counts = Counts(interleaved(links), tallies_of(trails, (), prediction, items.active, 0), ())
    leaf = Trees("feature_names=customers\nTree=0\nleft_child=\nleaf_value=0")
    ranked_lists(trails, Signals(counts, stored, items, index, method, prediction), leaf)


if __name__ == "__main__":
    warm()
