-- The users who cost most to count.
SELECT user_id, size(items) AS user_items
FROM {{ db }}.histories_by_build
WHERE build_id = '{{ build.build_id }}'
ORDER BY user_items DESC, user_id
LIMIT 5;
