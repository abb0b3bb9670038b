-- One item's list. Parameters: release, item_id.
{% from 'macros.sql' import similar_items with context %}
{{ similar_items([release]) }} AND t.item_id = {{ item_id | text }};
