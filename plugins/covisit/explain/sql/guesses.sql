-- One user's list. Parameters: release, user_id.
{% from 'macros.sql' import user_recommendations with context %}
{{ user_recommendations([release]) }} AND t.user_id = {{ user_id | text }};
