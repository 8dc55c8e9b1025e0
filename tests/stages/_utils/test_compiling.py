"""Kernels run when Numba's cache cannot be written."""

from numba.core import caching

from infrasharp.stages._utils.compiling import compile_kernel


def add_one(value):
    return value + 1


def raise_permission_error(*_):
    raise PermissionError


def test_kernel_runs_without_cache_directory(monkeypatch):
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", raise_permission_error)
    assert compile_kernel(add_one)(1) == 2


def test_kernel_runs_if_cache_write_fails(monkeypatch):
    monkeypatch.setattr(caching.IndexDataCacheFile, "save", raise_permission_error)
    assert compile_kernel(add_one)(1) == 2
