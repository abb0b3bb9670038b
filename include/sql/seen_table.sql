-- Creates the tables that variants, idle items and new items need. No list can have their names.
{% from 'macros.sql' import create, stored with context %}
{{ create('item_history_by_build') }} (
  item_id STRING COMMENT 'The item',
  family STRING COMMENT 'Its value of variant_of',
  counted_as STRING COMMENT 'The variant that gets its events',
  own_users BIGINT COMMENT 'Its users before pooling, or NULL without events',
  age DOUBLE COMMENT 'Days from its first event to the end of the day',
  idle DOUBLE COMMENT 'Days from its last'
) {{ stored('item_history_by_build') }};

{{ create('earlier_item_history_by_build') }} (
  item_id STRING COMMENT 'An item that one source has events of before the window',
  first_time BIGINT COMMENT 'The first of them, in milliseconds since 1970',
  last_time BIGINT COMMENT 'The last',
  definition STRING COMMENT 'A hash of the settings that decide the rows of that source',
  last_day STRING COMMENT 'The last day that was read, which is the one before the window'
) {{ stored('earlier_item_history_by_build') }};
