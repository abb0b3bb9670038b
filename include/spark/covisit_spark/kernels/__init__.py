"""The maths: arrays in, arrays out. Nothing here imports Spark or Airflow."""
