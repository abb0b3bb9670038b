"""What a published build holds for one item or user, and why. It all comes through the Hive connection."""
