-- Each build with its latest status.
SELECT build_id, ds, status, model_id, started_at, entry_id AS updated_at,
{% for name, type in [
  ('users', 'BIGINT'), ('items', 'BIGINT'), ('pairs', 'BIGINT'), ('pi', 'DOUBLE'), ('events', 'BIGINT'),
  ('coverage', 'DOUBLE'), ('fill_share', 'DOUBLE'), ('churn', 'DOUBLE'),
  ('user_hit_rate', 'DOUBLE'), ('item_hit_rate', 'DOUBLE'),
] %}
  CAST(get_json_object(figures, '$.{{ name }}') AS {{ type }}) AS {{ name }},
{% endfor %}
  settings, figures
FROM (
  SELECT build_id, ds, status, model_id, started_at, entry_id, settings, figures,
    ROW_NUMBER() OVER (PARTITION BY build_id ORDER BY entry_id DESC) AS age
  FROM {{ db }}.build_log
) entries
WHERE age = 1
