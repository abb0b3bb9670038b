"""The further lists, each from its recipe."""
