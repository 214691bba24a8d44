"""Loading code: what nvcc's host code registers, the driver's modules and libraries, and its linker."""

from dataclasses import dataclass, field
from functools import partial

from warpsim.hosts.cuda import fatbin
from warpsim.hosts.cuda.fatbin import Ptx, Read
from warpsim.hosts.cuda.handles import Handle
from warpsim.hosts.cuda.modules import LoadedModule
from warpsim.hosts.cuda.process import Thread
from warpsim.hosts.cuda.signatures import (
    HandlePtr,
    Int,
    IntPtr,
    Needs,
    Pointer,
    PointerPtr,
    Size,
    SizePtr,
    Unsigned,
    UnsignedPtr,
    serves,
)
from warpsim.hosts.cuda.status import CudaError, Status, require
from warpsim.ptx.linking import link
from warpsim.ptx.sources import as_text
from warpsim.ptx.syntax import PtxError

_LAZY_LOADING = 2
_LOG_BUFFERS = (3, 5)
"""The options that give room for the compiler's messages."""
_ARCHIVE_MAGIC = b"!<ar"


def _registered(thread: Thread, wrapper: int) -> LoadedModule:
    process = thread.process
    if wrapper not in process.fat_binaries:
        read = partial(fatbin.ptx_of, process.host.read, wrapper, process.gpu)
        process.fat_binaries[wrapper] = LoadedModule(read, process.profiler.device, process.memory)
    return process.fat_binaries[wrapper]


@serves("__cudaRegisterFunction", Needs.NOTHING, deferred=True)
def register_function(thread: Thread, wrapper: Pointer, host_function: Pointer, name: str) -> None:
    thread.process.handles.add(_registered(thread, wrapper).function(name), host_function)


@serves("__cudaRegisterVar", Needs.NOTHING, deferred=True)
def register_variable(thread: Thread, wrapper: Pointer, stand_in: Pointer, name: str) -> None:
    thread.process.symbols[stand_in] = _registered(thread, wrapper), name


@serves("__cudaRegisterManagedVar", Needs.NOTHING, deferred=True)
def register_managed(thread: Thread, wrapper: Pointer, pointer: Pointer, name: str) -> None:
    _registered(thread, wrapper).managed_pointers[name] = pointer


@serves("__cudaRegisterHostVar __cudaRegisterUnifiedTable", Needs.NOTHING, deferred=True)
def register_nothing(thread: Thread) -> None:
    """These are for machine code."""


@serves("__cudaInitModule")
def initialise(thread: Thread, wrapper: Pointer) -> None:
    """The host code is about to use a __managed__ variable."""
    _registered(thread, wrapper).load()


@serves("__cudaUnregisterFatBinary", Needs.NOTHING, deferred=True)
def unregister(thread: Thread, wrapper: Pointer) -> None:
    if module := thread.process.fat_binaries.pop(wrapper, None):
        unload(thread, module)


@serves("cudaGetSymbolAddress")
def symbol_address(thread: Thread, out: PointerPtr, symbol: Pointer) -> None:
    out.set(thread.process.variable(symbol).address)


@serves("cudaGetSymbolSize")
def symbol_size(thread: Thread, out: SizePtr, symbol: Pointer) -> None:
    out.set(thread.process.variable(symbol).bytes)


def _parts(thread: Thread, read: Read, address: int, text: bytes) -> list[Ptx]:
    """The PTX in the image at `address`. `text` is the image's bytes up to its first zero."""
    if text.startswith((fatbin.WRAPPER_MAGIC, fatbin.FATBIN_MAGIC)):
        return fatbin.ptx_of(read, address, thread.gpu)
    if text.startswith((fatbin.ELF_MAGIC, _ARCHIVE_MAGIC)):
        raise fatbin.no_ptx(thread.gpu, "loaded a cubin or an object file")
    require(b".version" in text, Status.INVALID_KERNEL_IMAGE)
    return [Ptx(as_text(text))]


def _in_memory(thread: Thread, image: int) -> list[Ptx]:
    return _parts(thread, thread.host.read, image, thread.host.string(image))


def _in_bytes(thread: Thread, image: bytes) -> list[Ptx]:
    return _parts(thread, lambda start, size: image[start : start + size], 0, image.partition(b"\0")[0])


def _in_file(thread: Thread, path: str) -> list[Ptx]:
    try:
        return _in_bytes(thread, thread.process.path(path).read_bytes())
    except OSError:
        raise CudaError(Status.FILE_NOT_FOUND) from None


def _load(thread: Thread, out: HandlePtr, parts: list[Ptx]) -> None:
    module = LoadedModule(lambda: parts, thread.process.profiler.device, thread.memory)
    try:
        module.load()
    except PtxError as error:
        thread.process.profiler.note(f"{thread.call} failed. {error}")
        raise CudaError(Status.INVALID_PTX) from None
    out.set(module)


def _empty_logs(thread: Thread, count: int, options: IntPtr, values: PointerPtr) -> None:
    for option, buffer in zip(options.get_all(count), values.get_all(count), strict=True):
        if option in _LOG_BUFFERS and buffer:
            thread.host.write(buffer, b"\0")


@serves("cuModuleLoadDataEx")
@serves("cuModuleLoadData cuModuleLoadFatBinary cudaLibraryLoadData", count=0, options=0, values=0)
@serves("cuLibraryLoadData", Needs.DEVICE, count=0, options=0, values=0)
def load(thread: Thread, out: HandlePtr, image: Pointer, count: Unsigned, options: IntPtr, values: PointerPtr) -> None:
    _empty_logs(thread, count, options, values)
    _load(thread, out, _in_memory(thread, image))


@serves("cuModuleLoad cudaLibraryLoadFromFile")
@serves("cuLibraryLoadFromFile", Needs.DEVICE)
def load_file(thread: Thread, out: HandlePtr, path: str) -> None:
    _load(thread, out, _in_file(thread, path))


@serves("cuModuleUnload cudaLibraryUnload cuLibraryUnload", Needs.DEVICE)
def unload(thread: Thread, module: LoadedModule) -> None:
    process = thread.process
    process.handles.remove(module, *module.functions.values())
    process.symbols = {address: symbol for address, symbol in process.symbols.items() if symbol[0] is not module}


@serves("cuModuleGetFunction cudaLibraryGetKernel cuLibraryGetKernel", Needs.DEVICE)
def get_function(thread: Thread, out: HandlePtr, module: LoadedModule, name: str) -> None:
    require(name in module.kernel_names, Status.SYMBOL_NOT_FOUND)
    out.set(module.function(name))


@serves("cuModuleGetGlobal_v2 cudaLibraryGetGlobal cuLibraryGetGlobal cudaLibraryGetManaged cuLibraryGetManaged")
def get_variable(thread: Thread, address: PointerPtr, size: SizePtr, module: LoadedModule, name: str) -> None:
    address.offer(module.variable(name).address)
    size.offer(module.variable(name).bytes)


@serves("cuModuleGetFunctionCount cudaLibraryGetKernelCount cuLibraryGetKernelCount", Needs.DEVICE)
def count_functions(thread: Thread, count: UnsignedPtr, module: LoadedModule) -> None:
    count.set(len(module.kernel_names))


@serves("cuModuleEnumerateFunctions cudaLibraryEnumerateKernels cuLibraryEnumerateKernels", Needs.DEVICE)
def list_functions(thread: Thread, out: HandlePtr, room: Unsigned, module: LoadedModule) -> None:
    out.set(*map(module.function, module.kernel_names[:room]))


@serves("cuLibraryGetModule")
def module_of_library(thread: Thread, out: HandlePtr, library: LoadedModule) -> None:
    out.set(library)


@serves("cuModuleGetLoadingMode", Needs.DEVICE)
def loading_mode(thread: Thread, mode: IntPtr) -> None:
    mode.set(_LAZY_LOADING)


@dataclass(eq=False)
class Linker(Handle):
    parts: list[Ptx] = field(default_factory=list)


@serves("cuLinkCreate_v2")
def create_linker(thread: Thread, count: Unsigned, options: IntPtr, values: PointerPtr, out: HandlePtr) -> None:
    _empty_logs(thread, count, options, values)
    out.set(Linker())


@serves("cuLinkAddData_v2")
def add_data(thread: Thread, linker: Linker, kind: Int, image: Pointer, size: Size) -> None:
    linker.parts += _in_bytes(thread, thread.host.read(image, size))


@serves("cuLinkAddFile_v2")
def add_file(thread: Thread, linker: Linker, kind: Int, path: str) -> None:
    linker.parts += _in_file(thread, path)


@serves("cuLinkComplete")
def complete(thread: Thread, linker: Linker, image: PointerPtr, size: SizePtr) -> None:
    """What the program takes for a cubin is PTX."""
    require(linker.parts)
    text = link([part.text for part in linker.parts]).encode() + b"\0"
    image.set(thread.memory.publish(text))
    size.offer(len(text))


@serves("cuLinkDestroy")
def destroy_linker(thread: Thread, linker: Linker) -> None:
    thread.process.handles.remove(linker)
