-- A list: that of the live release, or that of every day which is kept. Parameters: list, releases.
{% from 'macros.sql' import published with context %}
{{ published(list, releases) }}
