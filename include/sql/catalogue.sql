-- One row per item, with its eligibility and attributes. Without a catalogue, every item with events is eligible.
-- From XCom: the catalogue's query and columns (catalogue_source).
{% if build.rollback %}
{% include 'restored_catalogue.sql' %}
{% else %}
{% from 'macros.sql' import clear, overwrite with context %}
{% set catalogue = xcom_pull('catalogue_source') %}
{% set attributes %}{% for _ in catalogue.attributes %}, a{{ loop.index }}{% endfor %}{% endset %}
{% set named %}{% for column in catalogue.attributes %}{{ 'a' ~ loop.index if column.name == 'name' }}{% endfor %}{% endset %}
{{ clear('items_by_build') }};

WITH listed AS (
{% if not settings.catalogue and build.job().needs_event_log %}
  SELECT item_id, TRUE AS eligible
  FROM {{ db }}.log_items_by_build
  WHERE build_id = '{{ build.model_id }}'
{% elif not settings.catalogue %}
  SELECT item_id, TRUE AS eligible
  FROM {{ db }}.item_index_by_build
  WHERE build_id = '{{ build.model_id }}'
{% elif settings.catalogue.is_for_spark %}
  SELECT item_id, eligible
    {%- for column in catalogue.attributes %}, attributes[{{ column.name | text }}] AS a{{ loop.index }}{% endfor %}
  FROM {{ db }}.catalogue_file_by_build
  WHERE build_id = '{{ build.build_id }}'
{% else %}
  SELECT {{ catalogue.item }} AS item_id, {{ catalogue.eligible }} AS eligible
  {% for column in catalogue.attributes %}
    , CAST(c.{{ (catalogue.title if column.name == 'name' else column.name) | name }} AS STRING) AS a{{ loop.index }}
  {% endfor %}
  FROM (
{{ catalogue.query }}
  ) c
{% endif %}
),
-- Of rows that share an id, an eligible one wins, then one with its commonest name, then that whose attributes sort first.
ordered AS (
  SELECT item_id, eligible{{ attributes }},
    ROW_NUMBER() OVER (PARTITION BY item_id ORDER BY eligible DESC{{ ', alike DESC' if named }}{{ attributes }}) AS place
{% if named %}
  FROM (
    SELECT item_id, eligible{{ attributes }}, COUNT(*) OVER (PARTITION BY item_id, {{ named }}) AS alike FROM listed
  ) counted
{% else %}
  FROM listed
{% endif %}
  WHERE item_id <> ''
)
{{ overwrite('items_by_build') }}
SELECT item_id,
  eligible{% if settings.block %} AND item_id NOT IN ({{ settings.block | map('text') | join(', ') }}){% endif %} AS eligible,
  {{ sql.map(catalogue.attributes | map(attribute='name') | list, attributes.split(', ')[1:]) }} AS attributes,
  '{{ build.ds }}' AS ds
FROM ordered
WHERE place = 1;
{% endif %}
