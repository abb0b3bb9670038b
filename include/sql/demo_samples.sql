-- Whose lists the demo prints: three popular items, and a user with a short history.
SELECT item_id, users
FROM {{ db }}.item_index_by_build
WHERE build_id = '{{ build_id }}'
ORDER BY users DESC, item_id
LIMIT 3;

SELECT user_id
FROM {{ db }}.fu_by_build
WHERE build_id = '{{ build_id }}' AND user_items = 4
ORDER BY user_id
LIMIT 1;
