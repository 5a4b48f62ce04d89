"""The scripts and pickled fx graphs of every release name this function here."""

from ._api.pyramid import align_named_features as align_named_features

align_named_features.__module__ = __name__
