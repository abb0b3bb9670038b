-- Each item's co-visited items, rarest first, with co and fi.
{% from 'macros.sql' import double_at, int_at, pairs with context %}
SELECT g.item_a AS item_id, {{ sql.field('g.entries', 'item_b') }} AS items,
  {{ sql.field('g.entries', 'co') }} AS co, {{ sql.field('g.entries', 'fi') }} AS fi
FROM (
  SELECT e.item_a,
    sort_array(collect_list({{ sql.struct({'place': 'e.place', 'item_b': 'e.item_b', 'co': 'e.co', 'fi': 'e.fi'}) }})) AS entries
  FROM (
{{ pairs('iteminfo_by_build', release.model_id, ['items', 'co', 'fi'], {
  'place': 'n.pos', 'co': int_at('co'), 'fi': double_at('fi')
}) }}
  ) e
  GROUP BY e.item_a
) g
