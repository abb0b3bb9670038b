"""The parts of an erasure, which `covisit forget` and the DAG's mode `forget` both run, in this order.

`lookup` finds whom the ids name. `tables` records their hashes and erases the warehouse, `stores` the serving stores,
and `traces` the rest of the home. Every part is safe to run again from any point.
"""
