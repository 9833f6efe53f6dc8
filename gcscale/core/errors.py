"""The package's errors, and the verdict that `validate` returns."""

from dataclasses import dataclass


class GCScaleError(Exception):
    """The base of every error that gcscale raises."""


class ArgumentError(GCScaleError, ValueError):
    """An argument has a value that cannot be honoured."""


class ArgumentTypeError(GCScaleError, TypeError):
    """An argument is of a kind or dtype that cannot be honoured."""


class BackendUnavailableError(GCScaleError, RuntimeError):
    """The backend cannot run in this process: a missing driver or package, or a fork."""


class DeviceError(GCScaleError, RuntimeError):
    """The GL or CUDA driver reported a failure."""


@dataclass(frozen=True)
class Status:
    """True when a configuration is valid; otherwise `error` is what configuring would raise."""

    error: GCScaleError | None = None

    def __bool__(self) -> bool:
        return self.error is None

    @property
    def reason(self) -> str:
        return str(self.error or "")


def check_kind(role: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise ArgumentTypeError(f"{role} is a {type(value).__name__}; pass a {kind.__name__}")


def unavailable(name: str, reason: str) -> type:
    """A stand-in for a class whose extra is not installed: it can be imported, but not used."""

    def refuse(*arguments: object, **keywords: object) -> None:
        raise BackendUnavailableError(reason)

    def validate(*arguments: object, **keywords: object) -> Status:
        return Status(BackendUnavailableError(reason))

    return type(name, (), {"__doc__": reason, "__init__": refuse, "validate": staticmethod(validate)})
