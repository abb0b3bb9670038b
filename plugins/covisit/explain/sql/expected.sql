-- E for some of an item's stored pairs. Parameters: release, item_no, others.
{% from 'macros.sql' import double_at, int_at, unpacked %}
SELECT {{ int_at('items') }} AS other_no, {{ double_at('expected') }} AS expected
FROM {{ db }}.sim_by_build t
{{ unpacked() }}
WHERE t.build_id = '{{ release.model_id }}' AND t.item_no = {{ item_no | int }} AND {{ sql.byte_count('t.items') }} > 0
  AND {{ int_at('items') }} IN ({{ others | map('int') | join(', ') }});
