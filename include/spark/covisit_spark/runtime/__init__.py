"""What the steps share: their arguments, their tables and the way to the workers."""
