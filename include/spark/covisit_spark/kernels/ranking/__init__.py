"""From scored pairs to lists. Start at `similar.py` for an item's list, and at `recommend.py` for a user's.

Both rank what was counted, then fill short lists (`fill.py`), and then add pins and new items (`merchandise.py`).
"""
