"""The ways in which a start fails."""

CUDA_OUT_OF_MEMORY = "cudaErrorMemoryAllocation: out of memory"
DEVICE_BUDGET = "Device budget cannot hold model weights and required execution resources"
KV_RANGE = "kv_capacity is outside the usable range for max_context and max_concurrency"
CONTEXT_LIMIT = "max_context exceeds the variant native context capacity"
NO_KERNEL_IMAGE = (
    "standin.cu:1: CUDA_CHECK(cudaGetLastError()) failed: cudaErrorNoKernelImageForDevice: "
    "no kernel image is available for execution on the device"
)
NO_VIRTUAL_MEMORY = "model suspend requires CUDA virtual memory management on device 0"
SUSPENDABLE_OUT_OF_MEMORY = "cuMemCreate(&handle, bytes, &prop, 0) failed: CUDA_ERROR_OUT_OF_MEMORY"
OVERLAY_OVER_STAGES = "overlay residency cannot be used with pipeline stages"  # the wording is ours
HYBRID_PIN = "pinning the hybrid prefix cache Host tier failed after {done} of {whole} MiB ({cause}); lower --host-cache-mib"  # noqa: E501
_NOT_REGISTERED = "failed to pin {piece} MiB of host memory (cudaHostRegister failed: "
PIN_REFUSALS = {
    "short": "failed to pin {piece} MiB of host memory: the host has {left} MiB available",
    "mapped": _NOT_REGISTERED + "cudaErrorAlreadyMapped: resource already mapped)",
    "allocation": _NOT_REGISTERED + CUDA_OUT_OF_MEMORY + ")",
    "msvc": "bad allocation",
    "gcc": "std::bad_alloc",
}
MISSING_LIBRARY = (
    "error while loading shared libraries: libcudart.so.13: "
    "cannot open shared object file: No such file or directory"
)

# For failures that a test can also provoke for real (a bad file, too little VRAM), that is the better way.
MESSAGES = {
    "no_gpu": "cudaGetDeviceCount failed: cudaErrorNoDevice: no CUDA-capable device is detected",
    "old_driver": (
        "cudaGetDeviceCount failed: cudaErrorInsufficientDriver: "
        "CUDA driver version is insufficient for CUDA runtime version"
    ),
    "device_id": "invalid CUDA device id",
    "wrong_gpu": "Qwen3.6 family runtime requires compute capability 12.0",
    "malloc": f"cudaMalloc failed: {CUDA_OUT_OF_MEMORY}",
    "suspendable_malloc": SUSPENDABLE_OUT_OF_MEMORY,
    "pinned": f"cudaMallocHost failed: {CUDA_OUT_OF_MEMORY}",
    "device_budget": DEVICE_BUDGET,
    "kv_range": KV_RANGE,
    "context_limit": CONTEXT_LIMIT,
    "foreign_weights": "weight/000130: unknown tensor layout: gguf_blocks_v1",
}
NAMES = (*MESSAGES, "bind", "abort", "warmup", "missing_library", "missing_dll", "last_words", "loader")


class UsageError(Exception):
    """A command line that the build refuses."""


class StartupError(Exception):
    def __init__(self, cause, phase="planning runtime"):
        super().__init__(cause)
        self.phase = phase
