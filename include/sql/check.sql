-- Measures a build's two kinds of list, and counts the rows that break each rule. One row per statement.
-- Parameter: baseline, the release to compare with, or none.
{% macro broken(entry) -%}
  SUM(IF({{ entry }}.score IS NULL OR NOT ABS({{ entry }}.score) < 3.5E38, 1, 0)) AS not_finite,
  SUM(IF({{ entry }}.`rank` <> l.pos + 1 OR l.pos >= {{ settings.top_n }}, 1, 0)) AS misranked,
  SUM(IF(COALESCE(b.eligible, FALSE), 0, 1)) AS ineligible
{%- endmacro %}
{% macro repeats() -%}
  {# A repeat is an entry whose id, in sorted order, equals the one before. -#}
  SUM(IF(l.pos > 0 AND l.sorted_id = l.previous_id, 1, 0)) AS repeated
{%- endmacro %}
{% set items %}(SELECT item_id, eligible, attributes FROM {{ db }}.items_by_build WHERE build_id = '{{ build.build_id }}'){% endset %}
WITH lists AS (
  SELECT t.item_id, t.item_users, t.entries, sort_array(t.entries.similar_id) AS ids
    {{- ', p.entries.similar_id AS earlier_ids' if baseline }}
  FROM {{ db }}.top_n_by_build t
{% if baseline %}
  LEFT JOIN (
    SELECT item_id, entries FROM {{ db }}.similar_items_by_release WHERE release_id = '{{ baseline.release_id }}'
  ) p ON p.item_id = t.item_id
{% endif %}
  WHERE t.build_id = '{{ build.build_id }}'
),
listed AS (
  SELECT s.item_id, s.item_users, n.pos, n.entry, s.ids[n.pos] AS sorted_id,
    s.ids[GREATEST(n.pos - 1, 0)] AS previous_id,
    {{ 'array_contains(s.earlier_ids, n.entry.similar_id)' if baseline else 'CAST(NULL AS BOOLEAN)' }} AS listed_before
  FROM lists s
  LATERAL VIEW posexplode(s.entries) n AS pos, entry
)
SELECT COUNT(*) AS row_count,
  COUNT(DISTINCT l.entry.similar_id) AS covered,
  SUM(IF(l.item_users > 0, 1, 0)) AS warm,
  SUM(IF(l.item_users > 0 AND l.entry.source <> '{{ settings.measure }}'
    {{- " AND l.entry.source <> 'svd'" if settings.svd.mode == 'merge' }}, 1, 0)) AS filled,
  COUNT(l.listed_before) AS compared,
  SUM(IF(NOT l.listed_before, 1, 0)) AS changed,
  SUM(IF(l.item_id = l.entry.similar_id, 1, 0)) AS own_item,
{% if settings.same %}
  SUM(IF({% for column in settings.same %}a.attributes[{{ column | text }}] = b.attributes[{{ column | text }}]
    {{- ' AND ' if not loop.last }}{% endfor %}, 0, 1)) AS other_group,
{% endif %}
  {{ repeats() }},
  {{ broken('l.entry') }}
FROM listed l
{% if settings.same %}LEFT JOIN {{ items }} a ON a.item_id = l.item_id{% endif %}
LEFT JOIN {{ items }} b ON b.item_id = l.entry.similar_id;

WITH lists AS (
  SELECT t.entries, sort_array(t.entries.item_id) AS ids, h.items AS history
  FROM {{ db }}.user_top_n_by_build t
  JOIN {{ db }}.histories_by_build h ON h.user_id = t.user_id
  WHERE t.build_id = '{{ build.build_id }}' AND h.build_id = '{{ build.model_id }}'
),
listed AS (
  SELECT s.history, n.pos, n.entry, s.ids[n.pos] AS sorted_id, s.ids[GREATEST(n.pos - 1, 0)] AS previous_id
  FROM lists s
  LATERAL VIEW posexplode(s.entries) n AS pos, entry
)
-- Without the hint, every entry would cross a shuffle with its user's whole history.
SELECT /*+ MAPJOIN(b) */ COUNT(*) AS row_count,
  SUM(IF(array_contains(l.history, b.item_no), 1, 0)) AS already_seen,
  {{ repeats() }},
  {{ broken('l.entry') }}
FROM listed l
LEFT JOIN (
  SELECT c.item_id, c.eligible, i.item_no
  FROM {{ items }} c
  LEFT JOIN (
    SELECT item_id, item_no FROM {{ db }}.item_index_by_build WHERE build_id = '{{ build.model_id }}'
  ) i ON i.item_id = c.item_id
) b ON b.item_id = l.entry.item_id;

SELECT COUNT(*) AS row_count, SUM(IF(eligible, 1, 0)) AS eligible
FROM {{ items }} b;
