-- For `covisit check`: makes a table as a run makes its own, and writes one row to it.
-- Parameter: token, which tells this check's row from an earlier one's.
{% from 'macros.sql' import create, stored with context %}
CREATE DATABASE IF NOT EXISTS {{ db }};

{{ create('write_check') }} (
  token STRING COMMENT 'New for every check'
) {{ stored('write_check', 'engine STRING, part STRING') }};

INSERT OVERWRITE TABLE {{ db }}.write_check PARTITION (engine = 'hive', part)
SELECT '{{ token }}' AS token, '0' AS part;
