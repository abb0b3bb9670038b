-- Each item's users as a histogram of their fu. Users with equally many items have the same fu, so E needs no more.
{% from 'macros.sql' import overwrite with context %}
WITH by_length AS (
  SELECT items, size(items) AS user_items
  FROM {{ db }}.histories_by_build
  WHERE build_id = '{{ build.build_id }}'
  -- Whole histories cross the shuffle in place of pairs, and the counts of one length stay in the processor's cache.
  {{ sql.distribute_by('user_items') }} {{ sql.sort_by('user_items') }}
),
activity AS (
  SELECT n.item_no, h.user_items, COUNT(*) AS users
  FROM by_length h
  {{ sql.explode('h.items', 'n', 'item_no') }}
  GROUP BY h.user_items, n.item_no
),
levels AS (
  SELECT DISTINCT user_items, fu
  FROM {{ db }}.fu_by_build
  WHERE build_id = '{{ build.build_id }}'
),
histograms AS (
  SELECT /*+ MAPJOIN(l) */ a.item_no,
    sort_array(collect_list({{ sql.struct({'user_items': 'a.user_items', 'fu': 'l.fu', 'users': 'a.users'}) }})) AS bars
  FROM activity a
  JOIN levels l ON l.user_items = a.user_items
  GROUP BY a.item_no
)
{{ overwrite('userinfo_by_build') }}
SELECT item_no, {{ sql.field('bars', 'fu') }} AS fu, {{ sql.field('bars', 'users') }} AS users, '{{ build.ds }}' AS ds
FROM histograms;
