"""The page inside the Airflow UI, and the report that shares its templates."""
