-- The odds against an item meeting any one user: fi(b) = (U - L(b)) / L(b).
-- From XCom: U (totals).
{% from 'macros.sql' import overwrite with context %}
{{ overwrite('fi_by_build') }}
SELECT item_no, item_id,
  (CAST({{ xcom_pull('totals')['users'] | int }} AS DOUBLE) - users) / users AS fi,
  '{{ build.ds }}' AS ds
FROM {{ db }}.item_index_by_build
WHERE build_id = '{{ build.build_id }}';
