-- The lists of every day that is kept, by ds.
{% from 'macros.sql' import similar_items with context %}
{{ similar_items(history) }}
