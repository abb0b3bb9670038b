"""Why a valid request may get no answer from the release that it began with."""


class Unavailable(Exception):
    """Nothing is wrong with the request, which may succeed later. The caller gets a 503."""


class ReleaseChanged(Exception):
    """The store holds another release now, or a pin or a boost has just ended. The answer must be begun again."""
