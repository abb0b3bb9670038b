-- The users shared by each kept pair.
{% from 'macros.sql' import int_at, pairs with context %}
{{ pairs('co_count_by_build', release.model_id, ['items', 'co'], {'co': int_at('co')}) }}
