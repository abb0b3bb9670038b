-- The items' records for the serving store, without the column of vectors, which would be most of every answer.
-- Parameter: release.
{% set attributes = sql.map_without('attributes', release.build.settings.vectors or '') %}
SELECT item_id AS record_key, {{ sql.json(sql.struct({'eligible': 'eligible', 'attributes': attributes})) }} AS record
FROM {{ db }}.items_by_release
WHERE release_id = '{{ release.release_id }}';
