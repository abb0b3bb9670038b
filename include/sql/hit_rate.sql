-- Scores the lists of an earlier day against this day's events: were the items that users went on to meet listed?
-- Parameters: baseline, the earlier release; loads, as in basic.sql.
{% from 'macros.sql' import window_events with context %}
{% set per_item, per_user = settings.definitions[:2] %}
WITH today AS (
  SELECT w.user_id, w.item_id, MAX(w.last_time) AS last_time,
    MAX({{ 'IF(w.event_type IN (' ~ settings.target | map('text') | join(', ') ~ '), 1, 0)' if settings.target else 1 }}) AS wanted
  FROM ({{ window_events(loads) }} AND e.event_day = '{{ build.ds }}') w
  WHERE COALESCE(w.quantity, 1) > 0
  GROUP BY w.user_id, w.item_id
),
-- Only users who had a list, which leaves bots out, and only what the lists predict.
visits AS (
  SELECT t.user_id, t.item_id, t.last_time, t.wanted = 1{{ ' AND b.item_id IS NULL' if per_user.hides_seen }} AS is_case,
    array_contains(r.entries.item_id, t.item_id) AS listed
  FROM today t
  JOIN (
    SELECT user_id, entries FROM {{ db }}.{{ per_user.name }}_by_release WHERE release_id = '{{ baseline.release_id }}'
  ) r ON r.user_id = t.user_id
  LEFT JOIN (
    SELECT user_id, item_id FROM {{ db }}.basic_by_build WHERE build_id = '{{ baseline.model_id }}'
  ) b ON b.user_id = t.user_id AND b.item_id = t.item_id
),
moves AS (
  SELECT item_id, LEAD(item_id) OVER (PARTITION BY user_id ORDER BY last_time, item_id) AS next_id,
    COUNT(*) OVER (PARTITION BY user_id) AS user_items
  FROM today
)
SELECT 'user' AS kind, COUNT(*) AS cases, SUM(u.hit) AS hits
FROM (SELECT MAX(IF(listed, 1, 0)) AS hit FROM visits WHERE is_case GROUP BY user_id) u
UNION ALL
SELECT 'item' AS kind, COUNT(*) AS cases, SUM(IF(array_contains(s.entries.similar_id, m.next_id), 1, 0)) AS hits
FROM moves m
JOIN {{ db }}.{{ per_item.name }}_by_release s ON s.item_id = m.item_id
WHERE s.release_id = '{{ baseline.release_id }}' AND m.next_id IS NOT NULL
{% if settings.max_user_items %} AND m.user_items <= {{ settings.max_user_items }}{% endif %};
