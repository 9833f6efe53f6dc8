"""A user's own context, buffers and textures. Expected values are the reference backend's on the host."""

from concurrent.futures import ThreadPoolExecutor

import moderngl
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gcscale
from gcscale import BufferView
from gcscale.gles.memory import GLPool
from tests.gles import user_gl
from tests.gles.support import run_script
from tests.gles.test_processes import x_display  # noqa: F401 - a fixture

SIZE = (9, 13)
DTYPES = {"f1": "u1", "nu2": "u2", "f2": "f2", "f4": "f4", "u1": "u1", "i1": "i1", "i2": "i2", "i4": "i4"}
SRGB8_ALPHA8 = 0x8C43


@pytest.fixture(scope="module", params=["desktop", "es"])
def context(request):
    with user_gl.opened(request.param) as context:
        yield context


@pytest.fixture
def image(rng):
    return rng.integers(0, 256, (17, 11, 3), np.uint8)


def nearest(src, size=SIZE, **options):
    return gcscale.resize(src, size, filter="nearest", **options)


def expected(array, size=SIZE):
    return nearest(array, size, backend="reference")


def texture_of(context, array, dtype="f1", **options):
    components = array.shape[2] if array.ndim == 3 else 1
    return context.texture(array.shape[1::-1], components, array.tobytes(), dtype=dtype, **options)


def contents(value, like=None):
    """By moderngl's own calls, except that ES cannot read a texture back."""
    if isinstance(value, BufferView):
        data = value.buffer.read()[value.offset : value.offset + value.nbytes]
        return np.frombuffer(data, value.dtype).reshape(value.shape)
    if value.ctx.info["GL_VERSION"].startswith("OpenGL ES"):
        return gcscale.to_device(value).numpy().reshape(like.shape)
    return np.frombuffer(value.read(), like.dtype).reshape(like.shape)


@pytest.mark.parametrize(
    ("dtype", "components"),
    [("f1", 1), ("f1", 3), ("nu2", 2), ("f2", 3), ("f4", 4), ("u1", 4), ("i1", 3), ("i4", 1)],
)
def test_a_texture_is_read_and_made(context, rng, dtype, components):
    shape = (17, 11, components)[: 2 + (components > 1)]
    array = rng.integers(-(2**31), 2**31, shape).astype(DTYPES[dtype]) if dtype not in ("f2", "f4") else None
    array = rng.normal(0, 100, shape).astype(dtype) if array is None else array
    texture = texture_of(context, array, dtype)

    result = nearest(texture)

    assert_array_equal(gcscale.to_device(texture).numpy(), array)
    assert (result.size, result.components, result.dtype) == (SIZE[::-1], components, dtype)
    assert_array_equal(contents(result, expected(array)), expected(array))


def test_how_a_texture_is_sampled_changes_nothing(context):
    array = np.arange(256, dtype=np.uint8).repeat(4).reshape(16, 16, 4)
    array[..., 1] = 255 - array[..., 0]
    texture = texture_of(context, array, internal_format=SRGB8_ALPHA8)
    texture.swizzle, texture.filter = "BG01", (moderngl.LINEAR_MIPMAP_LINEAR, moderngl.LINEAR)

    assert_array_equal(gcscale.to_device(texture).numpy(), array)
    assert_array_equal(contents(nearest(texture), expected(array)), expected(array))
    assert texture.swizzle == "BG01"


def test_buffers_and_textures_stay_on_the_gpu(context, image, monkeypatch):
    wanted = expected(image)
    src = BufferView(context.buffer(b"abc" + image.tobytes()), image.shape, np.uint8, 3)
    out = BufferView(context.buffer(b"\7" * (wanted.nbytes + 9)), wanted.shape, np.uint8, 5)
    texture = texture_of(context, wanted * 0)

    with monkeypatch.context() as patch:
        patch.setattr(GLPool, "take_staging", None)
        made = nearest(src)
        assert nearest(texture_of(context, image), out=out) is out
        assert nearest(src, out=texture) is texture

    assert_array_equal(contents(made), wanted)
    assert out.buffer.read() == b"\7" * 5 + wanted.tobytes() + b"\7" * 4
    assert_array_equal(contents(texture, wanted), wanted)


def test_host_data_and_gctensors_join_the_context(context, image):
    wanted = expected(image)
    for src in (image, gcscale.to_device(image, context=context)):
        assert_array_equal(contents(nearest(src, out=texture_of(context, wanted * 0)), wanted), wanted)
    assert_array_equal(nearest(texture_of(context, image), out=np.empty_like(wanted)), wanted)
    assert_array_equal(nearest(image, backend="gles"), wanted)  # on gcscale's own context meanwhile


def test_preprocess_reads_a_texture_into_a_buffer(context, image):
    pre, reference = (gcscale.Preprocess(SIZE, fit="letterbox", backend=b) for b in ("auto", "reference"))
    texture, boxes = texture_of(context, image), [[1, 2, 9, 12], [3, 3, 14, 9]]
    out = BufferView(context.buffer(reserve=2 * 3 * 9 * 13 * 4), (2, 3, *SIZE), np.float32)

    # To the stated float32 agreement.
    assert_allclose(contents(pre(texture)[0]), reference(image)[0], atol=1e-5)
    assert_allclose(contents(pre(texture, boxes, out=out)[0]), reference(image, boxes)[0], atol=1e-5)


@pytest.mark.parametrize("api", ["desktop", "es"])
def test_the_contexts_state_is_left_as_it_was(api, image):
    with user_gl.opened(api) as context:
        texture, buffer = texture_of(context, image), context.buffer(reserve=4096)
        other, view = texture_of(context, image), BufferView(buffer, (*SIZE, 3), np.uint8)
        context.compute_shader("#version 310 es\nlayout(local_size_x = 1) in; void main() {}").run()
        context.framebuffer(context.texture((4, 4), 4)).use()
        context.blend_func = moderngl.ONE, moderngl.ONE
        for index in range(4):
            user_gl.call(context, "glBindBufferBase", 0x90D2, index, buffer.glo)
        buffer.bind_to_storage_buffer(2, offset=256, size=64)
        buffer.bind_to_uniform_block(0, offset=512, size=32)
        for target in (0x8F36, 0x8F37, 0x88EC, 0x8892):
            user_gl.call(context, "glBindBuffer", target, buffer.glo)
        user_gl.call(context, "glPixelStorei", 0x0CF2, 40)
        user_gl.call(context, "glPixelStorei", 0x0CF5, 8)
        context.sampler().use(0)
        other.use(0)
        other.use(1)
        user_gl.call(context, "glEnable", 0)  # an error of the user's, not yet collected
        before = user_gl.state(context)

        result = nearest(texture)
        nearest(image, out=view)
        gcscale.Preprocess(SIZE)(view, [[0, 0, 5, 5]])
        with pytest.raises(gcscale.ArgumentError, match="shape"):
            nearest(texture, out=other)

        assert user_gl.state(context) == before
        assert context.error == "GL_NO_ERROR"
        assert_array_equal(contents(result, expected(image)), expected(image))


def test_a_program_released_while_in_use_leaves_no_error(context, image):
    program = context.compute_shader("#version 310 es\nlayout(local_size_x = 1) in; void main() {}")
    program.run()
    program.release()

    nearest(texture_of(context, image))

    assert context.error == "GL_NO_ERROR"


def test_misuse_is_refused(context, image):
    texture, buffer, released = (
        texture_of(context, image),
        context.buffer(reserve=16),
        texture_of(context, image),
    )
    released.release()
    cases = {
        "BufferView": lambda: nearest(buffer),
        "does not fit": lambda: BufferView(buffer, (4, 4), np.uint8, 1),
        "released": lambda: nearest(released),
        "dtype": lambda: nearest(image, out=context.texture(SIZE[::-1], 3, dtype="f4")),
        "channels-last": lambda: nearest(image, layout="CHW", out=texture),
        "different devices": lambda: nearest(gcscale.to_device(image), image.shape[:2], out=texture),
        "moderngl.Context": lambda: gcscale.to_device(image, context=buffer),
        "not current": lambda: ThreadPoolExecutor(1).submit(nearest, texture).result(),
    }
    for words, call in cases.items():
        with pytest.raises(gcscale.GCScaleError, match=words):
            call()


def test_a_context_that_is_not_current_or_is_gone_is_refused(image):
    with user_gl.opened("desktop") as first:
        texture = texture_of(first, image)
        with user_gl.opened("desktop"), pytest.raises(gcscale.ArgumentError, match="not current"):
            nearest(texture)
        tensor = gcscale.to_device(texture)

    with pytest.raises(gcscale.DeviceError, match="released"):
        tensor.numpy()


GLX = """
import gcscale, moderngl, numpy as np
image = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
wanted = gcscale.resize(image, (9, 9), filter="nearest", backend="gles")
made = moderngl.create_context(430, standalone=True, libgl="libGL.so.1", libx11="libX11.so.6")
moderngl.init_context()  # as one does for a window's context
for context in (made, moderngl.get_context()):
    result = gcscale.resize(context.texture((30, 20), 3, image), (9, 9), filter="nearest")
    print(result.read() == wanted.tobytes(), context.error)
"""


@pytest.mark.mesa
def test_a_glx_context_and_a_detected_one(x_display):  # noqa: F811
    assert run_script(GLX, DISPLAY=x_display).stdout.splitlines() == ["True GL_NO_ERROR"] * 2
