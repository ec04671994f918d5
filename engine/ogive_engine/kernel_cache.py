"""Keeps compiled kernels on disk, and does without where the disk cannot be written."""

from contextlib import suppress
from typing import Any

import numba
from numba.core import caching


class _ReadOnlyLocator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """The last resort. It still finds the kernels that an image was built with."""

    @classmethod
    def from_function(cls, function: Any, file: str) -> Any:
        return (cls if numba.config.CACHE_DIR else caching.InTreeCacheLocator)(function, file)


class _Files(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (*caching.CacheImpl._locator_classes, _ReadOnlyLocator)


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """numba's own raises at import without a writable folder, and later on a full disk."""

    _impl_class = _Files

    def load_overload(self, *arguments: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(*arguments)

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError):
            super().save_overload(*arguments)
