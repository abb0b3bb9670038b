-- Creates one list's tables: the one that its step writes, and last the one that readers see. Parameter: list.
{% from 'macros.sql' import create, released, stored with context %}
{% set key %}{{ list.shape.key }} STRING COMMENT 'Whose list it is'{% endset %}
{% set entries %}entries ARRAY<{{ list.shape.struct }}> COMMENT 'The list'{% endset %}
{{ create(list.step ~ '_by_build') }} (
{% if list.shape.key == 'item_id' and list.recipe %}
  {{ key }},
  item_users BIGINT COMMENT 'L(a)',
{% elif list.shape.key == 'item_id' %}
  item_no INT COMMENT 'The item number, continued past the index for items without events',
  {{ key }},
  item_users BIGINT COMMENT 'L(a)',
  items BINARY COMMENT 'Packed INTs. Its stored neighbours, best first',
  co BINARY COMMENT 'Packed INTs. Users shared with each, or 0 where merge mode scored it by the SVD',
  score BINARY COMMENT 'Packed DOUBLEs. The score of each',
{% else %}
  {{ key }},
{% endif %}
  {{ entries }}
) {{ stored(list.step ~ '_by_build', has_lists=true) }};

{{ create(list.name ~ '_by_release') }} (
  {{ key }},
  {{ entries }}
) {{ stored(list.name ~ '_by_release', released, has_lists=true) }};
