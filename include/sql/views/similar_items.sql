-- The live lists.
{% from 'macros.sql' import similar_items with context %}
{{ similar_items([release]) }}
