-- The histogram of an item's users by their fu. Parameters: release, item_no.
SELECT n.fu, t.users[n.pos] AS users
FROM {{ db }}.userinfo_by_build t
LATERAL VIEW posexplode(t.fu) n AS pos, fu
WHERE t.build_id = '{{ release.model_id }}' AND t.item_no = {{ item_no | int }};
