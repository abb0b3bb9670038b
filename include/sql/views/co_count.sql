-- The users shared by each kept pair.
{% from 'macros.sql' import pairs with context %}
{{ pairs('co_count_by_build', release.model_id, {'co': 'CAST(t.co[n.pos] AS BIGINT)'}) }}
