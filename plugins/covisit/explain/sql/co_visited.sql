-- Every item that shares a user with one item, that one included: counted afresh, with no rule and no pruning.
-- Parameters: release; item_no; method, the build's settings; columns, the attributes to read.
{% from 'macros.sql' import double_at, int_at, unpacked %}
WITH paired AS (
  SELECT n.other_no, COUNT(*) AS co, SUM(POWER(size(h.items), {{ '%.17E' % -method.walk.damping }})) AS walk,
    CAST(NULL AS DOUBLE) AS svd
  FROM {{ db }}.histories_by_build h
  LATERAL VIEW explode(h.items) n AS other_no
  WHERE h.build_id = '{{ release.model_id }}' AND array_contains(h.items, {{ item_no | int }})
  GROUP BY n.other_no
{% if method.svd.mode == 'merge' %}
  -- Here the items that the SVD scored compete too. The build stored them all.
  UNION ALL
  SELECT {{ int_at('items') }} AS other_no, CAST(0 AS BIGINT) AS co, CAST(0 AS DOUBLE) AS walk,
    {{ double_at('score') }} AS svd
  FROM {{ db }}.top_n_by_build t
  {{ unpacked() }}
  WHERE t.build_id = '{{ release.build_id }}' AND t.item_no = {{ item_no | int }} AND length(t.items) > 0
    AND {{ int_at('co') }} = 0
{% endif %}
)
SELECT i.item_id, i.item_no, i.users, c.eligible, p.co, p.walk, p.svd
  {%- for column in columns %}, c.attributes[{{ column | text }}] AS a{{ loop.index0 }}{% endfor %}
FROM paired p
JOIN (
  SELECT item_id, item_no, users FROM {{ db }}.item_index_by_build WHERE build_id = '{{ release.model_id }}'
) i ON i.item_no = p.other_no
LEFT JOIN (
  SELECT item_id, eligible, attributes FROM {{ db }}.items_by_release WHERE release_id = '{{ release.release_id }}'
) c ON c.item_id = i.item_id;
