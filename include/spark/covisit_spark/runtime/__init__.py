"""What the steps share: their arguments, their tables, and the engine that runs them."""
