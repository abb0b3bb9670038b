"""The Spark steps of the DAG, one module each."""
