"""Pickled fx graphs import this name from here."""

from ._api.pyramid import align_named_features as align_named_features

align_named_features.__module__ = __name__
