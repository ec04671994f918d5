"""Keeps compiled kernels on disk, and does without where the disk cannot be written.

A kernel has its callees and constants compiled in, but numba looks only at the kernel's own file.
So the name of each cached file has a digest of the whole engine, and one of the processor.
"""

import hashlib
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core import caching, codegen
from numba.core.runtime import rtsys


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:12]


_ENGINE = _digest(*(file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py"))))
# numba tells processors apart too, but in one index, which two machines may write at once.
_PROCESSOR = _digest(
    (numba.config.CPU_NAME or binding.get_host_cpu_name()).encode(),
    (numba.config.CPU_FEATURES or codegen.get_host_cpu_features()).encode(),
)
KEY = f"{_ENGINE}-{_PROCESSOR}"
_NOTHING = binding.parse_assembly("").as_bitcode()


class _ReadOnlyLocator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """The last resort. It still finds the kernels that an image was built with."""

    @classmethod
    def from_function(cls, function: Any, file: str) -> Any:
        return (cls if numba.config.CACHE_DIR else caching.InTreeCacheLocator)(function, file)


class _Files(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (*caching.CacheImpl._locator_classes, _ReadOnlyLocator)

    def get_filename_base(self, *arguments: Any) -> str:
        return f"{super().get_filename_base(*arguments)}-{KEY}"

    def rebuild(self, context: Any, payload: Any) -> Any:
        """Leaves a kernel's bitcode unparsed until a caller is compiled, which halves its loading.

        numba otherwise reads it only to learn that the machine code has an entry from Python.
        """
        (name, kind, (machine_code, bitcode)), function, *rest = payload
        context.codegen()._engine._defined_symbols.add(function.llvm_cpython_wrapper_name)
        kernel = super().rebuild(context, ((name, kind, (machine_code, _NOTHING)), function, *rest))
        kernel.library._get_module_for_linking = cache(partial(binding.parse_bitcode, bitcode))
        return kernel


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """numba's own raises at import without a writable folder, and later on a full disk."""

    _impl_class = _Files

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba's own first sets up its whole compiler, which takes as long as loading all the
        # kernels. Compiled code needs only the runtime, and the compiler sets itself up when used.
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError):
            super().save_overload(*arguments)
            # What other versions of the engine left for this module.
            module = self._impl.filename_base.partition(".")[0]
            for file in Path(self.cache_path).glob(f"{module}.*.nb[ic]"):
                if _ENGINE not in file.name:
                    file.unlink()
