"""Failures that a user can put right. Each message names the cause and the remedy."""


class OutsoleError(Exception):
    """The base of every error that outsole raises on purpose."""


class InputError(OutsoleError):
    """An image, a scale, a table or an option cannot be used."""


class StoreError(OutsoleError):
    """An index is absent, damaged, of an unknown format or cannot be written."""


class ClusterError(OutsoleError):
    """Ray cannot be reached, or a worker did not answer."""
