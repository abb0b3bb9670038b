"""The embedded warehouse's shuffle files, which hold rows of the tables that Spark has lately read."""

from covisit.settings.home import home


def drop_shuffles() -> None:
    """Spark keeps them until it collects garbage. It computes one again if it is still wanted."""
    for file in home().glob("warehouse/scratch/blockmgr-*/*/*"):
        if file.is_file() and not file.is_symlink():
            file.unlink(missing_ok=True)
