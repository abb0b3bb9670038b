-- The first groups of a chart that have entries. Parameters: release, list, limit.
SELECT group_id
FROM {{ db }}.{{ list.name }}_by_release
WHERE release_id = '{{ release.release_id }}' AND size(entries) > 0
ORDER BY group_id
LIMIT {{ limit | int }};
