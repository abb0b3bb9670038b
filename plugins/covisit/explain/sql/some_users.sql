-- Users whose histories are short enough to take in at a glance. Parameters: release, limit.
SELECT user_id, user_items, ABS(user_items - 6) AS distance
FROM {{ db }}.fu_by_build
WHERE build_id = '{{ release.model_id }}'
ORDER BY distance, user_id
LIMIT {{ limit | int }};
