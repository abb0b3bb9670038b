"""`covisit.fit`: the DAG's lists in one process, by the same kernels."""
