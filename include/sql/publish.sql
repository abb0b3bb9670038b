-- Copies a build's lists and items to partitions that are never written again, and counts what arrived.
-- Parameter: release_id, new for every try. The day is a literal, or Spark would sort the rows by it.
{% set release %}PARTITION (build_id = '{{ build.build_id }}', release_id = '{{ release_id }}', ds){% endset %}
INSERT OVERWRITE TABLE {{ db }}.similar_items_by_release {{ release }}
SELECT item_id, entries, '{{ build.ds }}' AS ds
FROM {{ db }}.top_n_by_build
WHERE build_id = '{{ build.build_id }}' AND size(entries) > 0;

INSERT OVERWRITE TABLE {{ db }}.user_recommendations_by_release {{ release }}
SELECT user_id, entries, '{{ build.ds }}' AS ds
FROM {{ db }}.user_top_n_by_build
WHERE build_id = '{{ build.build_id }}' AND size(entries) > 0;

INSERT OVERWRITE TABLE {{ db }}.items_by_release {{ release }}
SELECT item_id, eligible, attributes, '{{ build.ds }}' AS ds
FROM {{ db }}.items_by_build
WHERE build_id = '{{ build.build_id }}';

{% for table, size in [('similar_items', 'size(entries.`rank`)'), ('user_recommendations', 'size(entries.`rank`)'), ('items', '1')] %}
SELECT '{{ table }}' AS name, COALESCE(SUM({{ size }}), 0) AS row_count
FROM {{ db }}.{{ table }}_by_release
WHERE release_id = '{{ release_id }}'
{{ ';' if loop.last else 'UNION ALL' }}
{% endfor %}
