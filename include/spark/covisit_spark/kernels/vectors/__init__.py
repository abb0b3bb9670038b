"""The SVD, and finding items by their vectors."""
