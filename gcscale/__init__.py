"""Resize images and tensors on any GPU, with the numbers your model was trained with."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gcscale.version import __version__ as __version__

if TYPE_CHECKING:
    from gcscale import compat as compat
    from gcscale.api import resize as resize
    from gcscale.api import to_device as to_device
    from gcscale.compat.identification import Match as Match
    from gcscale.compat.identification import identify as identify
    from gcscale.core.access import AccessWindowHorizontal as AccessWindowHorizontal
    from gcscale.core.access import AccessWindowStatic as AccessWindowStatic
    from gcscale.core.access import update_window_and_padding as update_window_and_padding
    from gcscale.core.errors import ArgumentError as ArgumentError
    from gcscale.core.errors import ArgumentTypeError as ArgumentTypeError
    from gcscale.core.errors import BackendUnavailableError as BackendUnavailableError
    from gcscale.core.errors import DeviceError as DeviceError
    from gcscale.core.errors import GCScaleError as GCScaleError
    from gcscale.core.errors import Status as Status
    from gcscale.core.kernel_info import ScaleKernelInfo as ScaleKernelInfo
    from gcscale.core.tensor_info import BorderSize as BorderSize
    from gcscale.core.tensor_info import PaddingSize as PaddingSize
    from gcscale.core.tensor_info import TensorInfo as TensorInfo
    from gcscale.core.tensor_info import ValidRegion as ValidRegion
    from gcscale.core.tensor_info import ceil_to_multiple as ceil_to_multiple
    from gcscale.core.types import BorderMode as BorderMode
    from gcscale.core.types import DataLayout as DataLayout
    from gcscale.core.types import DataType as DataType
    from gcscale.core.types import InterpolationPolicy as InterpolationPolicy
    from gcscale.core.types import QuantizationInfo as QuantizationInfo
    from gcscale.core.types import SamplingPolicy as SamplingPolicy
    from gcscale.core.valid_region import calculate_valid_region_scale as calculate_valid_region_scale
    from gcscale.core.window import Steps as Steps
    from gcscale.core.window import Window as Window
    from gcscale.core.window import calculate_max_window as calculate_max_window
    from gcscale.cpu.kernel import NEScaleKernel as NEScaleKernel
    from gcscale.cpu.scale import NEScale as NEScale
    from gcscale.gles.device import devices as devices
    from gcscale.gles.interop.gl_buffer import BufferView as BufferView
    from gcscale.gpu.device import synchronize as synchronize
    from gcscale.gpu.library import GCKernel as GCKernel
    from gcscale.gpu.library import GCKernelLibrary as GCKernelLibrary
    from gcscale.gpu.scale import GCScale as GCScale
    from gcscale.gpu.scale_kernel import GCScaleKernel as GCScaleKernel
    from gcscale.gpu.staging import staging_array as staging_array
    from gcscale.gpu.tensor import GCTensor as GCTensor
    from gcscale.operands.planes import Planes as Planes
    from gcscale.preprocess import Preprocess as Preprocess
    from gcscale.runtime.descriptor import LayerValidationError as LayerValidationError
    from gcscale.runtime.descriptor import ResizeDescriptor as ResizeDescriptor
    from gcscale.runtime.descriptor import ResizeMethod as ResizeMethod
    from gcscale.runtime.layer import ResizeLayer as ResizeLayer
    from gcscale.runtime.profiler import profile as profile
    from gcscale.runtime.reference_workload import RefResizeWorkload as RefResizeWorkload

# Each name is imported when first used, so that `import gcscale` loads neither Numba nor GL.
_NAMES_IN = {
    "api": "resize to_device",
    "core.access": "AccessWindowHorizontal AccessWindowStatic update_window_and_padding",
    "core.errors": "ArgumentError ArgumentTypeError BackendUnavailableError DeviceError GCScaleError Status",
    "core.kernel_info": "ScaleKernelInfo",
    "core.tensor_info": "BorderSize PaddingSize TensorInfo ValidRegion ceil_to_multiple",
    "core.types": "BorderMode DataLayout DataType InterpolationPolicy QuantizationInfo SamplingPolicy",
    "core.valid_region": "calculate_valid_region_scale",
    "core.window": "Steps Window calculate_max_window",
    "cpu.kernel": "NEScaleKernel",
    "cpu.scale": "NEScale",
    "gles.device": "devices",
    "gpu.device": "synchronize",
    "gles.interop.gl_buffer": "BufferView",
    "gpu.staging": "staging_array",
    "gpu.library": "GCKernel GCKernelLibrary",
    "gpu.scale": "GCScale",
    "gpu.scale_kernel": "GCScaleKernel",
    "gpu.tensor": "GCTensor",
    "compat.identification": "identify Match",
    "operands.planes": "Planes",
    "preprocess": "Preprocess",
    "runtime.descriptor": "LayerValidationError ResizeDescriptor ResizeMethod",
    "runtime.layer": "ResizeLayer",
    "runtime.profiler": "profile",
    "runtime.reference_workload": "RefResizeWorkload",
}
_MODULE_OF = {name: module for module, names in _NAMES_IN.items() for name in names.split()}


if not TYPE_CHECKING:
    __all__ = sorted([*_MODULE_OF, "compat"])

    def __getattr__(name: str) -> Any:
        if name == "compat":
            return import_module("gcscale.compat")
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'gcscale' has no attribute {name!r}")
        from gcscale.core import errors

        try:
            value = getattr(import_module(f"gcscale.{_MODULE_OF[name]}"), name)
        except errors.BackendUnavailableError as error:
            value = errors.unavailable(name, str(error))  # `from gcscale import *` needs no extra
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
