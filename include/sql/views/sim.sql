-- Shared users against the number expected.
{% from 'macros.sql' import pairs with context %}
{{ pairs('sim_by_build', release.model_id, {
  'co': 'CAST(t.co[n.pos] AS BIGINT)', 'expected': 't.expected[n.pos]', 'sim': 't.co[n.pos] / t.expected[n.pos]'
}) }}
