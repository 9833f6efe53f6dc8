"""From a shader and its options to machine code, by NVRTC. It needs no GPU, and any thread may call it."""

from functools import cache

from gcscale.core.errors import BackendUnavailableError, DeviceError
from gcscale.cuda.api import INSTALL_HINT, rtc
from gcscale.gpu.assembler import check_options, included_files
from gcscale.support import disk_cache

BINDINGS = 6  # buffers that a launch can name
_PRELUDE = "prelude.cuh"
_FLAGS = ("--std=c++17", "--device-as-default-execution-space", "--disable-warnings")


def compile_kernel(file: str, options: frozenset[str], architecture: int) -> bytes:
    """A module for a GPU of this compute capability, such as 90. Its kernel is called `run`."""
    lines = [*check_options(options), f'#define KERNEL_FILE "{file}"', f"#define BINDINGS {BINDINGS}"]
    source, target = "\n".join([*lines, f'#include "{_PRELUDE}"\n']), _target(architecture)
    key = f"{_fingerprint(file)} {target} {source}"
    return disk_cache.fetch("cuda", key, lambda: _compile(source, _headers(file), target))


def _compile(source: str, headers: dict[str, str], target: str) -> bytes:
    texts, names = ([each.encode() for each in part] for part in (headers.values(), headers))
    _, program = rtc.nvrtcCreateProgram(source.encode(), b"options", len(names), texts, names)
    try:
        flags = [flag.encode() for flag in (*_FLAGS, f"--gpu-architecture={target}")]
        if rtc.nvrtcCompileProgram(program, len(flags), flags)[0]:
            log = bytes(rtc.nvrtcGetProgramLogSize(program)[1])
            rtc.nvrtcGetProgramLog(program, log)
            raise DeviceError(
                f"a kernel does not build with NVRTC {_version()}:\n{log.decode().rstrip(chr(0))}"
            )
        kind = "CUBIN" if target.startswith("sm_") else "PTX"
        code = bytes(getattr(rtc, f"nvrtcGet{kind}Size")(program)[1])
        getattr(rtc, f"nvrtcGet{kind}")(program, code)
        return code
    finally:
        rtc.nvrtcDestroyProgram(program)


@cache
def _headers(file: str) -> dict[str, str]:
    """NVRTC resolves the includes itself, so it reads the files exactly as they are."""
    return {**included_files(_PRELUDE), **included_files(file)}


@cache
def _fingerprint(file: str) -> str:
    return disk_cache.digest(repr((_version(), _FLAGS, _headers(file))).encode())


@cache
def _target(architecture: int) -> str:
    """For a GPU newer than NVRTC, the driver finishes the compiling from PTX."""
    version, known = _version(), rtc.nvrtcGetSupportedArchs()[1]
    if architecture in known:
        return f"sm_{architecture}"
    if architecture < max(min(known), 70):
        raise BackendUnavailableError(
            f"NVRTC {version} cannot compile these kernels for compute capability {architecture / 10}; "
            "use CUDA 12 for 7.0, and backend='gles' below that"
        )
    return f"compute_{max(each for each in known if each < architecture)}"


@cache
def _version() -> str:
    try:
        _, major, minor = rtc.nvrtcVersion()
    except Exception as error:  # cuda-bindings has raised several kinds for a missing library
        raise BackendUnavailableError(
            f"cannot load NVRTC ({str(error).splitlines()[0]}); {INSTALL_HINT}"
        ) from None
    return f"{major}.{minor}"
