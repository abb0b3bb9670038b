-- Some items' stored neighbours, with their order. Parameters: release, ids.
{% from 'macros.sql' import int_at, unpacked %}
SELECT p.item_id, p.pos, b.item_id AS other_id
FROM (
  SELECT t.item_id, n.pos, {{ int_at('items') }} AS other_no
  FROM {{ db }}.top_n_by_build t
  {{ unpacked() }}
  WHERE t.build_id = '{{ release.build_id }}' AND t.item_id IN ({{ ids | map('text') | join(', ') }})
    AND {{ sql.byte_count('t.items') }} > 0
) p
JOIN (
  SELECT item_no, item_id FROM {{ db }}.top_n_by_build WHERE build_id = '{{ release.build_id }}'
) b ON b.item_no = p.other_no;
