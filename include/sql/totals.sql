-- U, A and V, and the work of counting (the sum of L(u)²), for XCom.
SELECT h.users, i.items, i.pairs, h.work
FROM (
  SELECT COUNT(*) AS items, SUM(users) AS pairs, 1 AS one
  FROM {{ db }}.item_index_by_build
  WHERE build_id = '{{ build.build_id }}'
) i
JOIN (
  SELECT COUNT(*) AS users, SUM(CAST(size(items) AS BIGINT) * size(items)) AS work, 1 AS one
  FROM {{ db }}.histories_by_build
  WHERE build_id = '{{ build.build_id }}'
) h ON h.one = i.one;
