"""A synthetic property portal: its logs, its catalogue and the config that maps them."""
