-- Adds one entry to the build log, as a partition of its own, so that readers see all of it or none.
-- Parameters: entry, and its figures as JSON values.
INSERT OVERWRITE TABLE {{ db }}.build_log PARTITION (build_id = '{{ entry.build_id }}', entry_id)
SELECT {{ entry.ds | text }} AS ds, {{ entry.status | text }} AS status, {{ entry.started_at | text }} AS started_at,
  {{ entry.model_id | text }} AS model_id, {{ entry.release_id | text }} AS release_id,
  {{ entry.run_id | text }} AS run_id, {{ entry.settings | tojson | text }} AS settings,
  {{ figures | tojson | text }} AS figures, {{ entry.entry_id | text }} AS entry_id;
