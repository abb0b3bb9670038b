-- One item's or user's entries of a list. Parameters: release, list, key.
{% from 'macros.sql' import published with context %}
{{ published(list, [release]) }} AND t.{{ list.shape.key }} = {{ key | text }};
