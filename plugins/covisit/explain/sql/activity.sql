-- The histogram of an item's users by their fu. Parameters: release, item_no.
SELECT n.fu, {{ sql.element('t.users', 'n.pos') }} AS users
FROM {{ db }}.userinfo_by_build t
{{ sql.posexplode('t.fu', 'n', 'fu') }}
WHERE t.build_id = '{{ release.model_id }}' AND t.item_no = {{ item_no | int }};
