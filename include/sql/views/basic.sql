-- The distinct pairs, without bots.
SELECT user_id, item_id
FROM {{ db }}.basic_by_build
WHERE build_id = '{{ release.model_id }}' AND NOT bot
