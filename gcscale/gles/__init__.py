"""The OpenGL ES backend: the only code that touches GL."""

from importlib.util import find_spec

from gcscale.core.errors import BackendUnavailableError

if not (find_spec("moderngl") and find_spec("glcontext")):
    raise BackendUnavailableError(
        "backend 'gles' needs moderngl: pip install moderngl (on Arm that needs a C++ compiler), "
        "or install gcscale[cpu] and use backend='cpu'"
    )
