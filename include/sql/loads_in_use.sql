-- The builds whose events a kept build still reads. A load's id ends with the id of the build that wrote it.
SELECT DISTINCT {{ sql.element("split(load_id, '-')", 1) }} AS loaded_by
FROM {{ db }}.event_days_by_build;
