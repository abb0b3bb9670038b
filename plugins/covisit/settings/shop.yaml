# covisit's settings. docs/settings.md lists them all, and `covisit check --config covisit.yaml` tests them.

# The Hive database of the lists and of every step's table.
database: covisit

# The log, with a row for each view, cart, purchase and return. Each key is a column or an SQL expression.
# Remove what your log lacks, and the lists that need it.
sources:
  - name: shop
    table: shop.events  # or `path:`, a local file or folder, or a URI that Spark reads
    user: customer_id  # a guest has none, and still counts by session and order
    item: sku
    time: event_time
    event: action  # view, cart and buy below are its values
    session: session_id
    order: order_id
    quantity: quantity  # 0 or less is a return
    # partition: {column: dt, format: yyyyMMdd}  # dates the events; a run waits for its day and reads only new days

# The products: an id, and any of eligible, name and attributes. Those that it lacks are never recommended.
catalogue:
  table: shop.products  # or `path:`, or `sql:`, a file that holds one query
  item: sku

# How much each event says about a customer's taste.
event_weights: {view: 1, cart: 3, buy: 5}

# Beside similar items and "guess you like". `false` turns one off; docs/lists.md has their keys.
lists:
  bought_together: true
  viewed_next: {from: [view], to: [view]}
  best_sellers: {to: [buy], by: category}
  trending: {by: category}
  buy_again: true
  viewed_then_bought: {from: [view], to: [buy]}

# The run for a day uses this many days of events, up to that day's end. null is all history.
window_days: 90
timezone: UTC
schedule: "0 2 * * *"

