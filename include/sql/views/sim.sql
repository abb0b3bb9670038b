-- Shared users against the number expected.
{% from 'macros.sql' import double_at, int_at, pairs with context %}
SELECT e.item_a, e.item_b, e.co, e.expected, e.co / e.expected AS sim
FROM (
{{ pairs('sim_by_build', release.model_id, ['items', 'co', 'expected'], {
  'co': int_at('co'), 'expected': double_at('expected')
}) }}
) e
