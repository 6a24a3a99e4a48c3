"""The layer's matches and types are dataclasses, which pytools can hash for a cache on disk."""

from pytools.persistent_dict import KeyBuilder

LoopyKeyBuilder = KeyBuilder
