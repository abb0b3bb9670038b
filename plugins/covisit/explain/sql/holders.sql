-- The users of an item; or, for some of them, each item of their histories. Parameters: release, item_no, users.
SELECT h.user_id{{ ', n.item_no' if users }}
FROM {{ db }}.histories_by_build h
{% if users %}{{ sql.explode('h.items', 'n', 'item_no') }}{% endif %}
WHERE h.build_id = '{{ release.model_id }}' AND array_contains(h.items, {{ item_no | int }})
  {% if users %}AND h.user_id IN ({{ users | map('text') | join(', ') }}){% endif %};
