-- E for some of an item's stored pairs. Parameters: release, item_no, others.
SELECT n.other_no, t.expected[n.pos] AS expected
FROM {{ db }}.sim_by_build t
LATERAL VIEW posexplode(t.items) n AS pos, other_no
WHERE t.build_id = '{{ release.model_id }}' AND t.item_no = {{ item_no | int }}
  AND n.other_no IN ({{ others | map('int') | join(', ') }});
