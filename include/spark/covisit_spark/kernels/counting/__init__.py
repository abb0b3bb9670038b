"""Counting how many users share each pair of items. `count.py` does it for whole users, `grouped.py` for the rest.

As in docs/method.md: a is the item that a list is for, and b an item that may be in it. co(a,b) is the number of users
who have both. L is the number of an item's users or of a user's items, U that of all users, and A that of all items
with events.
"""
