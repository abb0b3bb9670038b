-- The live lists.
{% from 'macros.sql' import user_recommendations with context %}
{{ user_recommendations([release]) }}
