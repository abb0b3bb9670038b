-- Copies a build's lists and items to partitions that are never written again, and counts what arrived.
-- Parameter: release_id, new for every try. The day is a literal, or Spark would sort the rows by it.
{% set release %}PARTITION (build_id = '{{ build.build_id }}', release_id = '{{ release_id }}', ds){% endset %}
{% for list in settings.definitions %}
INSERT OVERWRITE TABLE {{ db }}.{{ list.name }}_by_release {{ release }}
SELECT {{ list.shape.key }}, entries, '{{ build.ds }}' AS ds
FROM {{ db }}.{{ list.step }}_by_build
WHERE build_id = '{{ build.build_id }}' AND size(entries) > 0
{#- Users' lists are in order already. It lets `serve` and `export` read a range of ids without scanning the rest. #}
{{- ' ' ~ sql.sort_by('item_id') if list.shape.key == 'item_id' }};
{% endfor %}

INSERT OVERWRITE TABLE {{ db }}.items_by_release {{ release }}
SELECT item_id, eligible, attributes, '{{ build.ds }}' AS ds
FROM {{ db }}.items_by_build
WHERE build_id = '{{ build.build_id }}';

{% for list in settings.definitions %}
SELECT '{{ list.name }}' AS name, COALESCE(SUM(size({{ sql.field('entries', 'rank') }})), 0) AS row_count
FROM {{ db }}.{{ list.name }}_by_release
WHERE release_id = '{{ release_id }}'
UNION ALL
{% endfor %}
SELECT 'items' AS name, COUNT(*) AS row_count
FROM {{ db }}.items_by_release
WHERE release_id = '{{ release_id }}';
