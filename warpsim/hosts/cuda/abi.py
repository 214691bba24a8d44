"""The structs that CUDA's calls take, by the names in its headers. One may leave out reserved fields at its end."""

import ctypes
import re
from typing import Any, ClassVar

from warpsim.hardware.occupancy import Grid

EDGE_DATA_BYTES = 8
"""The size of cudaGraphEdgeData. All zeros mean an ordinary dependency."""
_TYPES: dict[str, Any] = {
    "char": ctypes.c_char,
    "short": ctypes.c_uint16,
    "int": ctypes.c_int32,
    "unsigned": ctypes.c_uint32,
    "size_t": ctypes.c_uint64,
    "void*": ctypes.c_uint64,
}


def fields(declarations: str) -> list[tuple[str, Any]]:
    """The `_fields_` of a ctypes struct, from C's declarations. Every pointer and handle is a `void*`."""
    found = []
    for kind, declarators in re.findall(r"(\S+)\s+([^;]+);", declarations):
        for name, count in re.findall(r"(\w+)(?:\[(\d+)\])?", declarators):
            found.append((name, _TYPES[kind] * int(count) if count else _TYPES[kind]))
    return found


class Struct(ctypes.Structure):
    by_value: ClassVar[bool] = False
    """Whether calls take it by value, and not through a pointer."""

    def __init_subclass__(cls) -> None:
        _TYPES[cls.__name__] = cls


class dim3(Struct):
    by_value, _fields_ = True, fields("unsigned x, y, z;")

    @property
    def sides(self) -> Grid:
        return self.x, self.y, self.z


class cudaExtent(Struct):
    by_value, _fields_ = True, fields("size_t width, height, depth;")


class cudaPos(Struct):
    _fields_ = fields("size_t x, y, z;")


class cudaPitchedPtr(Struct):
    by_value, _fields_ = True, fields("void* ptr; size_t pitch, xsize, ysize;")


class cudaMemLocation(Struct):
    by_value, _fields_ = True, fields("int type, id;")


class cudaPointerAttributes(Struct):
    _fields_ = fields("int type, device; void* devicePointer, hostPointer;")


class cudaMemPoolProps(Struct):
    _fields_ = fields("""int allocType, handleTypes; cudaMemLocation location; void* win32SecurityAttributes;
        size_t maxSize; short usage; char reserved[54];""")


class cudaMemcpy3DParms(Struct):
    _fields_ = fields("""void* srcArray; cudaPos srcPos; cudaPitchedPtr srcPtr;
        void* dstArray; cudaPos dstPos; cudaPitchedPtr dstPtr; cudaExtent extent; int kind;""")


class CUDA_MEMCPY2D(Struct):
    _fields_ = fields("""
        size_t srcXInBytes, srcY; int srcMemoryType; void* srcHost, srcDevice, srcArray; size_t srcPitch;
        size_t dstXInBytes, dstY; int dstMemoryType; void* dstHost, dstDevice, dstArray; size_t dstPitch;
        size_t WidthInBytes, Height;""")


class CUDA_MEMCPY3D(Struct):
    _fields_ = fields("""
        size_t srcXInBytes, srcY, srcZ, srcLOD; int srcMemoryType; void* srcHost, srcDevice, srcArray, reserved0;
        size_t srcPitch, srcHeight;
        size_t dstXInBytes, dstY, dstZ, dstLOD; int dstMemoryType; void* dstHost, dstDevice, dstArray, reserved1;
        size_t dstPitch, dstHeight, WidthInBytes, Height, Depth;""")


class cudaFuncAttributes(Struct):
    _fields_ = fields("""size_t sharedSizeBytes, constSizeBytes, localSizeBytes;
        int maxThreadsPerBlock, numRegs, ptxVersion, binaryVersion, cacheModeCA, maxDynamicSharedSizeBytes,
        preferredShmemCarveout, clusterDimMustBeSet, requiredClusterWidth, requiredClusterHeight, requiredClusterDepth,
        clusterSchedulingPolicyPreference, nonPortableClusterSizeAllowed;""")


class cudaLaunchAttribute(Struct):
    _fields_ = fields("int id; char pad[4]; size_t val[8];")


class cudaLaunchConfig_t(Struct):
    _fields_ = fields("dim3 gridDim, blockDim; size_t dynamicSmemBytes; void* stream, attrs; unsigned numAttrs;")


class CUlaunchConfig(Struct):
    _fields_ = fields("""unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
        void* hStream, attrs; unsigned numAttrs;""")


class cudaKernelNodeParams(Struct):
    """The driver's CUDA_KERNEL_NODE_PARAMS begins with the same fields."""

    _fields_ = fields("void* func; dim3 gridDim, blockDim; unsigned sharedMemBytes; void* kernelParams, extra;")


class cudaMemsetParams(Struct):
    _fields_ = fields("void* dst; size_t pitch; unsigned value, elementSize; size_t width, height;")


class cudaHostNodeParams(Struct):
    _fields_ = fields("void* fn, userData;")


class cudaMemAllocNodeParams(Struct):
    _fields_ = fields("cudaMemPoolProps poolProps; void* accessDescs; size_t accessDescCount, bytesize; void* dptr;")


class cudaConditionalNodeParams(Struct):
    _fields_ = fields("size_t handle; int type; unsigned size; void* phGraph_out;")


class cudaGraphExecUpdateResultInfo(Struct):
    _fields_ = fields("int result; void* errorNode, errorFromNode;")


class cudaGraphInstantiateParams(Struct):
    _fields_ = fields("size_t flags; void* uploadStream, errNode_out; int result_out;")


_PROPERTIES = fields("""
    char name[256], uuid[16], luid[8]; unsigned luidDeviceNodeMask; size_t totalGlobalMem, sharedMemPerBlock;
    int regsPerBlock, warpSize; size_t memPitch; int maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3], clockRate;
    size_t totalConstMem; int major, minor; size_t textureAlignment, texturePitchAlignment;
    int deviceOverlap, multiProcessorCount, kernelExecTimeoutEnabled, integrated, canMapHostMemory, computeMode,
    maxTexture1D, maxTexture1DMipmap, maxTexture1DLinear, maxTexture2D[2], maxTexture2DMipmap[2], maxTexture2DLinear[3],
    maxTexture2DGather[2], maxTexture3D[3], maxTexture3DAlt[3], maxTextureCubemap, maxTexture1DLayered[2],
    maxTexture2DLayered[3], maxTextureCubemapLayered[2], maxSurface1D, maxSurface2D[2], maxSurface3D[3],
    maxSurface1DLayered[2], maxSurface2DLayered[3], maxSurfaceCubemap, maxSurfaceCubemapLayered[2];
    size_t surfaceAlignment; int concurrentKernels, ECCEnabled, pciBusID, pciDeviceID, pciDomainID, tccDriver,
    asyncEngineCount, unifiedAddressing, memoryClockRate, memoryBusWidth, l2CacheSize, persistingL2CacheMaxSize,
    maxThreadsPerMultiProcessor, streamPrioritiesSupported, globalL1CacheSupported, localL1CacheSupported;
    size_t sharedMemPerMultiprocessor; int regsPerMultiprocessor, managedMemory, isMultiGpuBoard, multiGpuBoardGroupID,
    hostNativeAtomicSupported, singleToDoublePrecisionPerfRatio, pageableMemoryAccess, concurrentManagedAccess,
    computePreemptionSupported, canUseHostPointerForRegisteredMem, cooperativeLaunch, cooperativeMultiDeviceLaunch;
    size_t sharedMemPerBlockOptin; int pageableMemoryAccessUsesHostPageTables, directManagedMemAccessFromHost,
    maxBlocksPerMultiProcessor, accessPolicyMaxWindowSize; size_t reservedSharedMemPerBlock;
    int hostRegisterSupported, sparseCudaArraySupported, hostRegisterReadOnlySupported,
    timelineSemaphoreInteropSupported, memoryPoolsSupported, gpuDirectRDMASupported, gpuDirectRDMAFlushWritesOptions,
    gpuDirectRDMAWritesOrdering, memoryPoolSupportedHandleTypes, deferredMappingCudaArraySupported, ipcEventSupported,
    clusterLaunch, unifiedFunctionPointers, rest[63];""")
_GONE_IN_13 = {
    *("clockRate", "deviceOverlap", "kernelExecTimeoutEnabled", "computeMode", "maxTexture1DLinear", "memoryClockRate"),
    *("singleToDoublePrecisionPerfRatio", "cooperativeMultiDeviceLaunch"),
}


class cudaDeviceProp_12(Struct):
    _fields_ = _PROPERTIES


class cudaDeviceProp(Struct):
    _fields_ = tuple(field for field in _PROPERTIES if field[0] not in _GONE_IN_13)
