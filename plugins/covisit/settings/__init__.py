"""What a user can set, what that will cost, and where local state is kept. `covisit.config` reads it from files."""

from covisit.settings.schema import Limits, Notify, Retention, Serving, Settings

__all__ = ["Limits", "Notify", "Retention", "Serving", "Settings"]
