"""What each task does on the Airflow worker: deciding, and handing work to Hive and Spark."""
