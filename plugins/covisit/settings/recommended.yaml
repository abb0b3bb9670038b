# The method that does best across five public data sets (docs/accuracy.md). `covisit tune` fits one to your own log.
measure: walk
walk:
  damping: 0.5
neighbours: 300
# The blend costs users × items × rank multiplications. Remove these two sections if that is too slow.
blend:
  weight: 1.0
svd:
  rank: 256
