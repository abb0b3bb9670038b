-- Each user's odds.
SELECT user_id, fu
FROM {{ db }}.fu_by_build
WHERE build_id = '{{ release.model_id }}'
