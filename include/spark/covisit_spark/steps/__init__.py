"""The scripts of the steps, one module each. The DAG runs them on Spark, and a local build on its own threads."""
