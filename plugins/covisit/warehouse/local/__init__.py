"""The warehouse of a local build: the DAG's tables as Parquet files in the home, with no Java."""
