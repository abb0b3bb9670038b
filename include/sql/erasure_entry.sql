-- Adds one entry to the erasure log, as a partition of its own. Parameters: entry_id, salt, digests.
INSERT OVERWRITE TABLE {{ db }}.erasure_log PARTITION (salt = {{ salt | text }}, entry_id)
SELECT n.digest, {{ entry_id | text }} AS entry_id
FROM (SELECT 1 AS one) t
{{ sql.explode("split('" ~ digests | join(',') ~ "', ',')", 'n', 'digest') }};
