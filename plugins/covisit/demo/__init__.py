"""A synthetic property portal and a synthetic shop: their logs, catalogues and configs."""
