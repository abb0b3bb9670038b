# covisit's settings. docs/settings.md lists them all, and `covisit check --config covisit.yaml` tests them.

# The Hive database of the lists and of every step's table.
database: covisit

# The logs of an app and a website. `user`, `item` and `time` are columns or SQL expressions.
sources:
  - name: app
    table: logs.app_views  # or `path:`, a local file or folder, or a URI that Spark reads
    where: page_type = 'listing'
    user: device_id
    item: listing_id
    time: event_time
    partition: {column: dt, format: yyyyMMdd}  # dates the events; a run waits for its day and reads only new days
    ignore_users: [00000000-0000-0000-0000-000000000000]  # what phones send when tracking is refused
  - name: web
    table: logs.web_views
    where: page_type = 'listing'
    user: cookie_id
    item: listing_id
    time: event_time
    partition: {column: dt, format: yyyyMMdd}

# The listings: an id, and any of eligible, name and attributes. Only the eligible are recommended.
catalogue:
  table: portal.listings  # or `path:`, or `sql:`, a file that holds one query
  item: listing_id

# A neighbour is in the same city.
same: [city]
# band: {column: price, within: 0.3}
# cap: {column: building, at_most: 1}

# A new listing has no visitors yet, so its list comes from listings like it.
fill: [svd, attributes, popular]
attributes: [district, price]

# A visitor with more listings is a crawler.
max_user_items: 500

# Beside similar items and "guess you like". `false` turns one off; docs/lists.md has their keys.
lists:
  viewed_next: true
  best_sellers: {by: city}  # the most viewed
  trending: {by: city}

# The run for a day uses this many days of events, up to that day's end. null is all history.
window_days: 30
timezone: UTC
schedule: "0 2 * * *"

