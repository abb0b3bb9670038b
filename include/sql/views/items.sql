-- The catalogue as the live lists saw it, each attribute in its own type.
SELECT item_id, eligible
{% for column in release.figures.attributes %}
  , CAST(attributes[{{ column.name | text }}] AS {{ sql.type(column.type) }}) AS {{ column.name | name }}
{% endfor %}
FROM {{ db }}.items_by_release
{{ sql.unvectorised() }}
WHERE release_id = '{{ release.release_id }}'
