"""The ranker. It chooses candidates for a history, describes each by features, and orders them with trees.

Start at `ranker.ranked_lists`, which does all three.
"""
