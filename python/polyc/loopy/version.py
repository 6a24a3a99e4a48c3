"""The release of Loopy, and the version of its language, that the layer follows."""

VERSION = (2025, 2)
VERSION_TEXT = "2025.2"
MOST_RECENT_LANGUAGE_VERSION = LOOPY_USE_LANGUAGE_VERSION_2018_2 = (2018, 2)
