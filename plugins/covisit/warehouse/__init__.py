"""Hive and Spark as covisit uses them: sessions, the build log, the views and the format of the tables."""
