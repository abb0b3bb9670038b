-- Each item's row of the right singular vectors. Items of different pieces share no chain of users.
SELECT item_id, vector, piece
FROM (
  SELECT i.item_id, t.vector, t.piece
  FROM {{ db }}.svd_by_build t
  JOIN {{ db }}.item_index_by_build i ON i.item_no = t.item_no
  WHERE t.build_id = '{{ release.model_id }}' AND i.build_id = '{{ release.model_id }}'
) joined
{{ sql.unvectorised() }}
