-- The Jaccard score of each kept pair.
{% from 'macros.sql' import double_at, pairs with context %}
{{ pairs('jaccard_by_build', release.model_id, ['items', 'score'], {'jaccard': double_at('score')}) }}
