-- Each item's odds.
SELECT item_id, fi
FROM {{ db }}.fi_by_build
WHERE build_id = '{{ release.model_id }}'
