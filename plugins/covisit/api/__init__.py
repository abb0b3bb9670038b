"""The HTTP API: stored lists and lists made now, from the serving store alone.

A request goes from `server` through `middleware` to a route in `app`, which calls `answers`. Beside that, `watcher`
follows the store from release to release, and `model_loader` loads each release's `serving_model`.
"""

import logging

# The command reports how it starts by itself, and only then shows this log.
logging.getLogger(__name__).addHandler(logging.NullHandler())
