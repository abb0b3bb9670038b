"""The maths: arrays in, arrays out. Nothing here imports Spark or Airflow.

Start at `core/rows.py`, since nearly everything takes and gives `Rows`. Items are numbers from 0, and NULL (−1) is
none. Throughout, `a` is an item that a list is for, and `b` an item that may be in it.

Functions marked `@jit`, `@helper` or `@allocator` are compiled by numba. Three habits in them are there for speed:

- An index is cast to an unsigned type, as in `items[np.uint64(cell)]`. That spares numba's check for a negative one.
- A value is always written, and the count then grows by a condition, as in `count += is_new`. That spares a branch.
- A scratch array holds `row + 1` for the last row that touched a cell. That spares clearing it between rows.
"""
