"""Asks the driver what a cubin or fatbin holds for this GPU."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cuda.bindings import driver

from goldendb.backends.cuda.errors import checked
from goldendb.model.build import Entry, Parameter, Symbol
from goldendb.model.errors import CaseError

_Attribute = driver.CUfunction_attribute


@contextmanager
def _loaded(image: bytes) -> Iterator[Any]:
    status, module = driver.cuModuleLoadData(image)
    if status:
        raise CaseError(driver.cuGetErrorString(status)[1].decode())
    try:
        yield module
    finally:
        driver.cuModuleUnload(module)


def kernels_in(image: bytes) -> list[str]:
    with _loaded(image) as module:
        count = checked(driver.cuModuleGetFunctionCount(module))
        functions = checked(driver.cuModuleEnumerateFunctions(count, module)) if count else []
        return [checked(driver.cuFuncGetName(function)).decode() for function in functions]


def describe(
    image: bytes, symbols: Sequence[str], variables: Sequence[str]
) -> tuple[list[Entry], list[Symbol]]:
    """Of a parameter, only its size is known."""
    with _loaded(image) as module:
        return [_entry(module, symbol) for symbol in symbols], [_variable(module, name) for name in variables]


def _entry(module: Any, symbol: str) -> Entry:
    function = checked(driver.cuModuleGetFunction(module, symbol.encode()))
    infos = (driver.cuFuncGetParamInfo(function, index) for index in itertools.count())
    parameters = tuple(
        Parameter("other", info[2]) for info in itertools.takewhile(lambda info: not info[0], infos)
    )
    registers, stack_bytes, shared_bytes = (
        checked(driver.cuFuncGetAttribute(getattr(_Attribute, f"CU_FUNC_ATTRIBUTE_{name}"), function))
        for name in ("NUM_REGS", "LOCAL_SIZE_BYTES", "SHARED_SIZE_BYTES")
    )
    return Entry(symbol, parameters, registers, None, stack_bytes, shared_bytes)


def _variable(module: Any, name: str) -> Symbol:
    status, _, size = driver.cuModuleGetGlobal(module, name.encode())
    if status:
        raise CaseError(
            f"symbols.{name}: the binary has no such variable beside the kernel. Give its mangled name"
        )
    return Symbol(name, size)
