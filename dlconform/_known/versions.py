"""Compares frameworks' versions. One that cannot be parsed satisfies nothing, and is older than nothing."""

import functools

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version


@functools.cache
def satisfies(version: str, specifier: str) -> bool:
    try:
        return SpecifierSet(specifier).contains(Version(version), prereleases=True)
    except InvalidVersion:
        return False


@functools.cache
def is_older(version: str, other: str) -> bool:
    try:
        return Version(version).release < Version(other).release
    except InvalidVersion:
        return False
