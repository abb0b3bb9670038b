-- Every item that shares a user with one item, that one included: counted afresh, with no rule and no pruning.
-- Parameters: release; item_no; method, the list's settings; columns, the attributes to read.
WITH paired AS (
  SELECT n.other_no, COUNT(*) AS co, SUM(POWER(size(h.items), {{ '%.17E' % -method.walk.damping }})) AS walk
  FROM {{ db }}.histories_by_build h
  {{ sql.explode('h.items', 'n', 'other_no') }}
  WHERE h.build_id = '{{ release.model_id }}' AND array_contains(h.items, {{ item_no | int }})
  GROUP BY n.other_no
)
SELECT i.item_id, i.item_no, i.users, c.eligible, p.co, p.walk
  {%- for column in columns %}, c.attributes[{{ column | text }}] AS a{{ loop.index0 }}{% endfor %}
FROM paired p
JOIN (
  SELECT item_id, item_no, users FROM {{ db }}.item_index_by_build WHERE build_id = '{{ release.model_id }}'
) i ON i.item_no = p.other_no
LEFT JOIN (
  SELECT item_id, eligible, attributes FROM {{ db }}.items_by_release WHERE release_id = '{{ release.release_id }}'
) c ON c.item_id = i.item_id;
