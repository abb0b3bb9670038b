-- Each item's users, as a histogram of their fu.
SELECT item_id, fu, users
FROM (
  SELECT i.item_id, t.fu, t.users
  FROM {{ db }}.userinfo_by_build t
  JOIN {{ db }}.item_index_by_build i ON i.item_no = t.item_no
  WHERE t.build_id = '{{ release.model_id }}' AND i.build_id = '{{ release.model_id }}'
) joined
{{ sql.unvectorised() }}
