-- The odds against a user meeting any one item: fu(u) = (A - L(u)) / L(u).
-- From XCom: A (totals).
{% from 'macros.sql' import overwrite with context %}
{{ overwrite('fu_by_build') }}
SELECT user_id, CAST(size(items) AS BIGINT) AS user_items,
  (CAST({{ xcom_pull('totals')['items'] | int }} AS DOUBLE) - size(items)) / size(items) AS fu,
  '{{ build.ds }}' AS ds
FROM {{ db }}.histories_by_build
WHERE build_id = '{{ build.build_id }}';
