-- The users with the most items among those who were left out as bots. Parameter: most, how many.
SELECT DISTINCT user_id, user_items
FROM {{ db }}.basic_by_build
WHERE build_id = '{{ build.model_id }}' AND bot
ORDER BY user_items DESC, user_id DESC
LIMIT {{ most }};
