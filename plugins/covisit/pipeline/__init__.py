"""The table of steps, and running them. Airflow's operators and a local build both go through here."""
