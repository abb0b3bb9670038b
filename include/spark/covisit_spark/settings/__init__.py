"""The settings that Spark's workers need, as plain dataclasses."""
