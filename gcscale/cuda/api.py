"""CUDA's driver API, through NVIDIA's cuda-bindings. Importing this module needs the `cuda` extra."""

from typing import Any

from gcscale.core.errors import BackendUnavailableError, DeviceError

INSTALL_HINT = "pip install 'gcscale[cuda]', or for CUDA 12, 'cuda-bindings<13' and nvidia-cuda-nvrtc-cu12"
FORKED = (
    "CUDA was started before this process was forked, and cannot be used here; use the 'spawn' start method "
    "(for a DataLoader, multiprocessing_context='spawn')"
)

try:
    from cuda.bindings import driver, nvrtc
except ImportError as error:
    raise BackendUnavailableError(f"the cuda backend needs cuda-bindings; {INSTALL_HINT}") from error

cu: Any = driver
rtc: Any = nvrtc


class OutOfMemoryError(DeviceError):
    pass


def check(returned: tuple[Any, ...]) -> Any:
    """The value that a driver call returned, if any."""
    if not returned[0]:
        return returned[-1]
    if returned[0] == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise OutOfMemoryError(
            "the GPU is out of memory; use smaller batches, or make your library give back its cache "
            "(torch.cuda.empty_cache(), XLA_PYTHON_CLIENT_PREALLOCATE=false)"
        )
    raise DeviceError(f"CUDA reports {returned[0].name}")


def start_driver() -> None:
    try:
        (status,) = cu.cuInit(0)
    except Exception as error:  # cuda-bindings has raised several kinds for a missing libcuda
        raise BackendUnavailableError(
            f"cannot load CUDA's driver ({error}); install NVIDIA's driver, start the container with "
            "--gpus, or use another backend"
        ) from None
    if status == cu.CUresult.CUDA_ERROR_NOT_INITIALIZED:
        raise BackendUnavailableError(FORKED)
    if status:
        raise BackendUnavailableError(
            f"CUDA does not start ({status.name}); check nvidia-smi and CUDA_VISIBLE_DEVICES, or use "
            f"another backend"
        )
