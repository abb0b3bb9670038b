"""What the DAG is made of in Airflow: its operators, its params and its docs."""
