# The two Airflow connections. docs/deployment.md has examples.
hive:
  conn_id: covisit_hive
  # location: hdfs:///warehouse/external  # makes the tables external, which Hive 3 and later need
spark:
  conn_id: covisit_spark
  # conf: {spark.sql.shuffle.partitions: 200}

# Where applications read the lists. SQLite is a file on the Airflow worker: with several, use postgres, redis or none.
serving:
  store: sqlite

# notify:
#   emails: [on-call@example.com]

# The method. `covisit tune` finds the best one for your data.
