-- The window's distinct (user, item) pairs. Bots are marked, so that they can be reported and left out.
-- From XCom: the loads that hold the window's days (events).
{% from 'macros.sql' import clear, overwrite, window_events with context %}
{% set sources = settings.sources | sort(attribute='weight,name') %}
{{ clear('basic_by_build') }};

WITH window_events AS (
  {{ window_events(ti.xcom_pull('events').loads) }}
  -- One shuffle then serves both the grouping and the count per user.
  -- Without the sort, which Spark optimises away, Hive merges the two shuffles and groups wrongly.
  DISTRIBUTE BY e.user_id SORT BY e.user_id, e.item_id
),
pairs AS (
  SELECT user_id, item_id, MAX(last_time) AS last_time,
    MAX(CASE source {% for s in sources %}WHEN {{ s.name | text }} THEN {{ loop.index0 }} {% endfor %}END) AS heaviest
  FROM window_events
  GROUP BY user_id, item_id
),
counted AS (
  SELECT user_id, item_id, last_time, heaviest, COUNT(*) OVER (PARTITION BY user_id) AS user_items
  FROM pairs
)
{{ overwrite('basic_by_build') }}
SELECT user_id, item_id, last_time,
  CASE heaviest {% for s in sources %}WHEN {{ loop.index0 }} THEN {{ s.name | text }} {% endfor %}END AS source,
  user_items,
  {{ 'user_items > %d' % settings.max_user_items if settings.max_user_items else 'FALSE' }} AS bot,
  '{{ build.ds }}' AS ds
FROM counted;
