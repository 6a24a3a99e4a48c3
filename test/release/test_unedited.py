"""The folders of past releases stay as they were made, also when a formatter or a renaming sweeps the tree."""

import hashlib
from pathlib import Path

import pytest

DIGESTS = {"ffa943f": "3138e49d4ede1552"}


@pytest.mark.parametrize("release", DIGESTS)
def test_a_release_is_unedited(release):
    folder = Path(__file__).with_name(release)
    digest = hashlib.sha256()
    for file in sorted(folder.rglob("*")):
        if file.is_file() and "__pycache__" not in file.parts:
            digest.update(bytes(file.relative_to(folder)) + file.read_bytes())
    assert digest.hexdigest()[:16] == DIGESTS[release]
