# covisit's settings. docs/settings.md lists them all, and `covisit check --config covisit.yaml` tests them.

# The Hive database of the lists and of every step's table.
database: covisit

# The logs. `user`, `item` and `time` are columns or SQL expressions.
sources:
  - name: web
    table: logs.page_views  # or `path:`, a local file or folder, or a URI that Spark reads
    user: user_id
    item: item_id
    time: event_time  # window_days needs this, or a partition
    # where: page_type = 'product'
    # partition: {column: dt, format: yyyyMMdd}  # dates the events; a run waits for its day and reads only new days
    # ignore_users: [anonymous]

# The items: item_id, and any of eligible, name and attributes. Items that it lacks are never recommended.
# catalogue:
#   table: shop.products  # or `path:`, or `sql:`, a file that holds one query
# same: [city]  # catalogue columns that a neighbour must share

# The run for a day uses this many days of events, up to that day's end. null is all history.
window_days: 30
timezone: UTC
schedule: "0 2 * * *"

