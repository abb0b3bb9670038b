"""The Spark steps of the DAG, one module each. This is the only package that Spark's workers receive."""
