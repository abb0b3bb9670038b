# A shop with one log of views, carts, purchases and returns. `covisit demo shop` runs it on synthetic data.
database: covisit_demo_shop
window_days: 30

# The synthetic log is never late. With a real one, remove this, and a run waits four hours for its day.
tasks: {wait_minutes: 0}

sources:
  - name: shop
    table: synthetic_shop.events
    user: customer_id  # empty for a guest
    item: sku
    time: event_time
    event: action
    session: session_id
    order: order_id
    quantity: quantity  # below 0 for a return
    partition: {column: dt, format: yyyyMMdd}

catalogue:
  table: synthetic_shop.products
  item: sku

event_weights: {view: 1, cart: 3, buy: 5}

# A new product has no visitors yet, so its list comes from products like it.
fill: [attributes, popular]
attributes: [kind, category]

# The log has sessions, orders and times, so buy_again is built too, unasked.
lists:
  bought_together: {differ: [kind]}
  viewed_next: {from: [view], to: [view]}
  best_sellers: {to: [buy], by: category}
  trending: {by: category}
  viewed_then_bought: {within: session, from: [view], to: [buy], same: [kind], fill: []}
