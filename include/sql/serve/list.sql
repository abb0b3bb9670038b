-- A list's records for the serving store. Parameters: release, list.
SELECT {{ list.shape.key }} AS record_key, {{ sql.json_entries('entries') }} AS record
FROM {{ db }}.{{ list.name }}_by_release
WHERE release_id = '{{ release.release_id }}';
