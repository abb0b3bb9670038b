"""The HiveQL of the DAG."""
