-- The SVD's score of one item with the others of its piece. A vector shorter than 1e-6 counts as none.
-- Parameters: release; item_no; ids, the other items, or none for all.
WITH paired AS (
  SELECT i.item_id, a.vector AS own, b.vector AS other
  FROM {{ db }}.svd_by_build a
  JOIN {{ db }}.svd_by_build b ON b.piece = a.piece
  JOIN {{ db }}.item_index_by_build i ON i.item_no = b.item_no
  WHERE a.build_id = '{{ release.model_id }}' AND a.item_no = {{ item_no | int }}
    AND b.build_id = '{{ release.model_id }}' AND i.build_id = '{{ release.model_id }}'
    {% if ids %}AND i.item_id IN ({{ ids | map('text') | join(', ') }}){% endif %}
),
summed AS (
  SELECT t.item_id, SUM(n.cell * {{ sql.element('t.other', 'n.pos') }}) AS product, SQRT(SUM(n.cell * n.cell)) AS own_length,
    SQRT(SUM({{ sql.element('t.other', 'n.pos') }} * {{ sql.element('t.other', 'n.pos') }})) AS other_length
  FROM paired t
  {{ sql.posexplode('t.own', 'n', 'cell') }}
  GROUP BY t.item_id
)
SELECT item_id, product / (own_length * other_length) AS cosine
FROM summed
WHERE own_length >= 1E-6 AND other_length >= 1E-6;
