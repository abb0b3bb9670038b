-- Each user's history for the serving store: their items, or for a ranker their row of the packed log.
-- Parameters: release; is_plain, which says that no ranker is used.
{% set events = {} %}
{% for column in ('items', 'event', 'session', 'order', 'moment', 'time') %}
{% set _ = events.update({column: sql.json_bytes(column | name)}) %}
{% endfor %}
SELECT user_id AS record_key,
  {{ sql.json(sql.struct({'items': 'items', 'weights': 'weights'} if is_plain else events)) }} AS record
FROM {{ db }}.{{ 'histories' if is_plain else 'log' }}_by_build
WHERE build_id = '{{ release.model_id }}' AND user_id IS NOT NULL;
