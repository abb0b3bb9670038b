-- For a rollback: how many items the earlier release offered, and how many of them the live one has withdrawn.
-- Parameter: rollback.
{% from 'macros.sql' import release_items with context %}
SELECT COUNT(*) AS offered,
  SUM(IF(NOT live.eligible, 1, 0)) AS ineligible,
  SUM(IF(live.item_id IS NULL, 1, 0)) AS removed
FROM {{ release_items(rollback.restored_release) }} earlier
LEFT JOIN {{ release_items(rollback.undone_release) }} live ON live.item_id = earlier.item_id
WHERE earlier.eligible;
