{# Pieces that the other files share. #}

{# Storage for a table whose last partition column is always given by the query. Spark then writes through a folder
   of its own, where writes to fixed partitions would share one and overlapping builds could lose each other's files.
   `has_lists` is for a table whose rows are whole lists, in order of their keys. #}
{% macro stored(table, partitions="build_id STRING, ds STRING", has_lists=false) -%}
PARTITIONED BY ({{ partitions }})
ROW FORMAT SERDE 'org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe'
WITH SERDEPROPERTIES (
  'partitionOverwriteMode' = 'dynamic',
  -- A dictionary costs a lookup for each value written.
  'parquet.enable.dictionary' = 'false',
  -- Parquet compares every value that it writes to keep statistics, which only the columns of lookups repay.
{% for column in ('user_id', 'item_id', 'item_no', 'bot') %}
  'parquet.column.statistics.enabled#{{ column }}' = 'true',
{% endfor %}
{% if has_lists %}
  -- A reader of a range of keys decodes whole pages of each file, and a page would hold 20,000 lists.
  'parquet.page.row.count.limit' = '1000',
{% endif %}
  'parquet.column.statistics.enabled' = 'false',
  'parquet.size.statistics.enabled' = 'false'
)
STORED AS INPUTFORMAT 'org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat'
OUTPUTFORMAT 'org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat'
{% if settings.hive.location -%}
LOCATION {{ (settings.hive.location ~ '/' ~ db ~ '/' ~ table) | text }}
TBLPROPERTIES ('external.table.purge' = 'true')
{%- else -%}
TBLPROPERTIES ('transactional' = 'false')
{%- endif %}
{%- endmacro %}

{% set released = 'build_id STRING, release_id STRING, ds STRING' %}

{% macro create(table) -%}
CREATE {{ 'EXTERNAL ' if settings.hive.location }}TABLE IF NOT EXISTS {{ db }}.{{ table }}
{%- endmacro %}

{# An overwrite that finds no rows would leave an earlier try's in place. #}
{% macro clear(table) -%}
ALTER TABLE {{ db }}.{{ table }} DROP IF EXISTS PARTITION (build_id = '{{ build.build_id }}')
{%- endmacro %}

{% macro overwrite(table) -%}
INSERT OVERWRITE TABLE {{ db }}.{{ table }} PARTITION (build_id = '{{ build.build_id }}', ds)
{%- endmacro %}

{% macro release_items(release_id) -%}
(SELECT item_id, eligible, attributes FROM {{ db }}.items_by_release WHERE release_id = '{{ release_id }}')
{%- endmacro %}

{# The valid rows of this build's window, some of which earlier builds loaded. `loaded` is the XCom of `events`. #}
{% macro valid_events(loaded) -%}
SELECT e.user_id, e.item_id, e.source, e.event_day, e.last_time, COALESCE(e.event_type, e.source) AS event_type,
    e.session_id, e.order_id, e.event_position, e.row_count, e.quantity, e.order_status, e.token, e.price
  FROM {{ db }}.events e
{% if not loaded.is_one_load %}
  JOIN (
    SELECT load_id, source, event_day FROM {{ db }}.event_days_by_build
    WHERE build_id = '{{ build.build_id }}' AND dropped IS NULL
  ) d ON d.load_id = e.load_id AND d.source = e.source AND d.event_day = e.event_day
{% endif %}
  WHERE e.load_id IN ({{ loaded.loads | map('text') | join(', ') }}) AND e.dropped IS NULL
{%- endmacro %}

{# Those of them that count. #}
{% macro window_events(loaded) -%}
{% if loaded.findings.leaves_out %}
SELECT * FROM {{ db }}.net_events_by_build WHERE build_id = '{{ build.build_id }}' AND left_out IS NULL
{% else %}
{{ valid_events(loaded) }}
{% endif %}
{%- endmacro %}

{# Never NULL, and false if there are no values. #}
{% macro is_among(column, values) -%}
{% if values %}COALESCE({{ column }} IN ({{ values | map('text') | join(', ') }}), FALSE){% else %}FALSE{% endif %}
{%- endmacro %}

{# A row, n.pos, for each number in the packed column t.items, which must hold some. The next two read a column there. #}
{% macro unpacked() -%}
{{ sql.posexplode(sql.places(sql.byte_count('t.items') ~ ' / 4'), 'n', 'unused') }}
{%- endmacro %}

{% macro int_at(column) -%}
{{ sql.from_hex(sql.hex_at('t.' ~ column, 'n.pos * 4', 4)) }}
{%- endmacro %}

{# Exact for any that is not negative: 3 hex digits hold the exponent, and 13 the bits after the leading 1. #}
{% macro double_at(column) -%}
{% set digits = sql.hex_at('t.' ~ column, 'n.pos * 8', 8) -%}
(CAST({{ sql.from_hex("concat('1', substr(" ~ digits ~ ", 4))") }} AS DOUBLE)
      * POWER(2, {{ sql.from_hex("substr(" ~ digits ~ ", 1, 3)") }} - 1075))
{%- endmacro %}

{# One row per pair of a packed table, with real ids. `columns` maps each name to its value at n.pos.
   The item in hand is joined first, so that a query for one item unpacks one row. #}
{% macro pairs(table, model_id, stored_columns, columns) -%}
SELECT p.item_a, b.item_id AS item_b{% for name in columns %}, p.{{ name }}{% endfor %}
FROM (
  SELECT t.item_a, {{ int_at('items') }} AS other_no
    {%- for name, value in columns.items() %},
    {{ value }} AS {{ name }}{% endfor %}
  FROM (
    SELECT a.item_id AS item_a, s.{{ stored_columns | join(', s.') }}
    FROM {{ db }}.{{ table }} s
    JOIN {{ db }}.item_index_by_build a ON a.item_no = s.item_no
    WHERE s.build_id = '{{ model_id }}' AND a.build_id = '{{ model_id }}' AND {{ sql.byte_count('s.items') }} > 0
  ) t
  {{ unpacked() }}
) p
JOIN {{ db }}.item_index_by_build b ON b.item_no = p.other_no
WHERE b.build_id = '{{ model_id }}'
{%- endmacro %}

{# A list as it is published, one row per rank, for the given releases. #}
{% macro published(list, releases) -%}
SELECT t.{{ list.shape.key }}{% for column in list.shape.entry %}, n.entry.{{ column | name }} AS {{ column | name }}{% endfor %},
  t.ds, t.build_id
FROM {{ db }}.{{ list.name }}_by_release t
{{ sql.explode('t.entries', 'n', 'entry') }}
WHERE t.release_id IN ('{{ releases | map(attribute='release_id') | join("', '") }}')
{%- endmacro %}
