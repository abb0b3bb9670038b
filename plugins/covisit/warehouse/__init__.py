"""Where a recommender's tables are kept: in Hive for the DAG, or as Parquet files in the home for a local build."""
