-- The lists of every day that is kept, by ds.
{% from 'macros.sql' import user_recommendations with context %}
{{ user_recommendations(history) }}
