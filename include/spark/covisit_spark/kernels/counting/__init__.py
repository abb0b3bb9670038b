"""From histories to scored pairs."""
