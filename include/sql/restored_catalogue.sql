-- In place of catalogue.sql in a rollback: the earlier release's items, less those that have been withdrawn since.
{% from 'macros.sql' import clear, overwrite, release_items with context %}
{% set rollback = build.rollback %}
{{ clear('items_by_build') }};

{{ overwrite('items_by_build') }}
SELECT earlier.item_id,
  earlier.eligible
{% if rollback.follows_stock %}
    AND COALESCE(live.eligible, TRUE)
{% endif %}
{% if rollback.follows_removals %}
    AND live.item_id IS NOT NULL
{% endif %}
{% if settings.block %}
    AND earlier.item_id NOT IN ({{ settings.block | map('text') | join(', ') }})
{% endif %}
    AS eligible,
  earlier.attributes,
  '{{ build.ds }}' AS ds
FROM {{ release_items(rollback.restored_release) }} earlier
LEFT JOIN {{ release_items(rollback.undone_release) }} live ON live.item_id = earlier.item_id;
