-- A user's latest items, even a bot's. Parameters: release, user_id, limit.
SELECT item_id, last_time, source, user_items, bot
FROM {{ db }}.basic_by_build
WHERE build_id = '{{ release.model_id }}' AND user_id = {{ user_id | text }}
ORDER BY last_time DESC, item_id
LIMIT {{ limit | int }};
