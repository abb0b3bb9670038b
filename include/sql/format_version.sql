-- Records that the tables are complete, and in which format. Parameters: version; is_new, for the first record.
-- Hive refuses a view with no FROM.
{{ 'CREATE VIEW IF NOT EXISTS' if is_new else 'ALTER VIEW' }} {{ db }}.format_version AS
SELECT version FROM (SELECT {{ version }} AS version) v;
