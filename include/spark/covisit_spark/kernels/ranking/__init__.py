"""From scored pairs to lists: ranking, votes, the blend and fill."""
