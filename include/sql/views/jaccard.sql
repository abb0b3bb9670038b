-- The Jaccard score of each kept pair.
{% from 'macros.sql' import pairs with context %}
{{ pairs('jaccard_by_build', release.model_id, {'jaccard': 't.score[n.pos]'}) }}
