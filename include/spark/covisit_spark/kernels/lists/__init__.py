"""The lists that are defined under `lists`: item lists, charts and buy again."""
