"""The warehouse and the Airflow that covisit runs on this machine, under COVISIT_HOME."""
