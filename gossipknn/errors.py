"""The errors that a user can mend. Anything else that is raised is a fault of ours."""


class InputError(ValueError):
    """A file, option or name that cannot be used. The message gives the cause and the remedy."""


class UnknownPeer(InputError):
    """No host that answers has a peer of that name."""


class NetworkError(ConnectionError):
    """A broker or host that cannot be reached, or that refuses us."""
