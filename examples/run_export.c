// Runs a folder that `gcscale export` wrote. docs/export.md describes its manifest.
//
//   cc run_export.c -o run_export -lEGL -lGLESv2
//   ./run_export FOLDER                  checks the folder's test frame against its expected result
//   ./run_export FOLDER INPUT OUTPUT     reads one raw frame, and writes the raw result
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GLES3/gl31.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FAIL(...) (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), exit(2))
#define EACH(item, list) for (const char *item = blank((list) + 1); *item != ']'; item = next(item))

// Just enough JSON for a manifest; an app would use its own parser. A value is a pointer to its text.
static const char *blank(const char *at) { return at + strspn(at, " \t\r\n,:"); }

static const char *next(const char *at) {
    if (*at == '"') {
        for (++at; *at && *at != '"'; ++at) at += at[0] == '\\' && at[1];
    } else if (*at == '{' || *at == '[') {
        for (at = blank(at + 1); *at != '}' && *at != ']';) at = next(at);
    } else if (*at) {
        at += strcspn(at + 1, " \t\r\n,]}");
    }
    if (!*at) FAIL("the manifest is cut short");
    return blank(at + 1);
}

static int is(const char *value, const char *text) {
    return *value == '"' && !strncmp(value + 1, text, strlen(text)) && value[1 + strlen(text)] == '"';
}

static const char *field(const char *object, const char *key) {
    for (const char *at = blank(object + 1); *at != '}'; at = next(next(at)))
        if (is(at, key)) return next(at);
    FAIL("the manifest has no \"%s\"", key);
}

static long number(const char *object, const char *key) { return atol(field(object, key)); }

// A file's bytes and a final zero. It must have `size` bytes, unless that is negative.
static char *load(const char *path, long size) {
    FILE *file = fopen(path, "rb");
    long found = file && !fseek(file, 0, SEEK_END) ? ftell(file) : -1;
    char *data = found < 0 ? NULL : calloc(found + 1, 1);
    if (!data || fseek(file, 0, SEEK_SET) || (long)fread(data, 1, found, file) != found) FAIL("cannot read %s", path);
    if (size >= 0 && found != size) FAIL("%s has %ld bytes, not %ld", path, found, size);
    fclose(file);
    return data;
}

static char *load_in(const char *folder, const char *name, long size) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%.*s", folder, (int)strcspn(name + 1, "\""), name + 1);
    return load(path, size);
}

// An app that already has an ES 3.1 context needs none of this.
static void open_context(void) {
    EGLDisplay display = eglGetDisplay(EGL_DEFAULT_DISPLAY);
    if (!eglInitialize(display, NULL, NULL)) { // Linux with no window system
        PFNEGLGETPLATFORMDISPLAYEXTPROC get = (PFNEGLGETPLATFORMDISPLAYEXTPROC)eglGetProcAddress("eglGetPlatformDisplayEXT");
        if (!get || !eglInitialize(display = get(0x31DD /* surfaceless */, NULL, NULL), NULL, NULL)) FAIL("no EGL display");
    }
    const EGLint wanted[] = {EGL_SURFACE_TYPE, EGL_PBUFFER_BIT, EGL_RENDERABLE_TYPE, EGL_OPENGL_ES3_BIT_KHR, EGL_NONE};
    const EGLint version[] = {EGL_CONTEXT_MAJOR_VERSION_KHR, 3, EGL_CONTEXT_MINOR_VERSION_KHR, 1, EGL_NONE};
    const EGLint pixel[] = {EGL_WIDTH, 1, EGL_HEIGHT, 1, EGL_NONE};
    EGLConfig config;
    EGLint count;
    if (!eglChooseConfig(display, wanted, &config, 1, &count) || !count) FAIL("no EGL configuration for ES 3");
    EGLContext context = eglCreateContext(display, config, EGL_NO_CONTEXT, version);
    EGLSurface surface = eglCreatePbufferSurface(display, config, pixel);
    if (!context || !eglMakeCurrent(display, surface, surface, context)) FAIL("no OpenGL ES 3.1 context");
}

static GLuint compile(const char *source) {
    GLuint program = glCreateShaderProgramv(GL_COMPUTE_SHADER, 1, &source);
    GLint linked = 0;
    char log[4096] = "";
    glGetProgramiv(program, GL_LINK_STATUS, &linked);
    glGetProgramInfoLog(program, sizeof log, NULL, log);
    if (!linked) FAIL("a shader does not build: %s", log);
    return program;
}

static double element(const void *data, long index, const char *type) {
    if (is(type, "uint8")) return ((const GLubyte *)data)[index];
    if (is(type, "int8")) return ((const GLbyte *)data)[index];
    if (is(type, "uint16")) return ((const GLushort *)data)[index];
    if (is(type, "int16")) return ((const GLshort *)data)[index];
    if (is(type, "float32")) return ((const GLfloat *)data)[index];
    if (is(type, "bfloat16")) return (union { GLuint bits; GLfloat value; }){(GLuint)((const GLushort *)data)[index] << 16}.value;
    int half = ((const GLushort *)data)[index], exponent = half >> 10 & 31, fraction = half & 1023;
    double steps = exponent ? (1024.0 + fraction) * (1 << (exponent - 1)) : fraction;
    return steps / (half >> 15 ? -16777216.0 : 16777216.0);
}

int main(int argc, char **argv) {
    if (argc != 2 && argc != 4) FAIL("usage: %s FOLDER [INPUT OUTPUT]", argv[0]);
    const char *folder = argv[1], *manifest = blank(load_in(folder, "\"manifest.json\"", -1));
    if (number(manifest, "version") != 1) FAIL("this runner reads manifests of version 1");
    const char *input = field(manifest, "input"), *output = field(manifest, "output");
    long input_size = number(input, "size"), output_size = number(output, "size");

    // Once: make the buffers, fill the constant ones, and compile the shaders.
    open_context();
    GLuint buffers[256], programs[256], count = 0;
    glGenBuffers(256, buffers);
    EACH(buffer, field(manifest, "buffers")) {
        const char *file = field(buffer, "file");
        long size = number(buffer, "size");
        if (count == 256) FAIL("too many buffers");
        glBindBuffer(GL_COPY_WRITE_BUFFER, buffers[count++]);
        glBufferData(GL_COPY_WRITE_BUFFER, size, *file == '"' ? load_in(folder, file, size) : NULL, GL_DYNAMIC_COPY);
    }
    count = 0;
    EACH(shader, field(manifest, "shaders")) {
        if (count == 256) FAIL("too many shaders");
        programs[count++] = compile(load_in(folder, shader, -1));
    }

    // For each frame: upload it, run the dispatches in order, and read the result.
    const char *frame = argc == 4 ? load(argv[2], input_size) : load_in(folder, field(input, "file"), input_size);
    glBindBuffer(GL_COPY_WRITE_BUFFER, buffers[number(input, "buffer") & 255]);
    glBufferSubData(GL_COPY_WRITE_BUFFER, number(input, "offset"), input_size, frame);
    EACH(dispatch, field(manifest, "dispatches")) {
        EACH(binding, field(dispatch, "bindings")) {
            GLenum target = is(field(binding, "target"), "uniform") ? GL_UNIFORM_BUFFER : GL_SHADER_STORAGE_BUFFER;
            GLuint buffer = buffers[number(binding, "buffer") & 255];
            glBindBufferRange(target, number(binding, "index"), buffer, number(binding, "offset"), number(binding, "size"));
        }
        const char *x = blank(field(dispatch, "groups") + 1), *y = next(x), *z = next(y);
        glUseProgram(programs[number(dispatch, "shader") & 255]);
        glDispatchCompute(atol(x), atol(y), atol(z));
        glMemoryBarrier(GL_SHADER_STORAGE_BARRIER_BIT | GL_BUFFER_UPDATE_BARRIER_BIT);
        glFlush(); // a GPU's watchdog times whole submissions
    }
    glBindBuffer(GL_COPY_READ_BUFFER, buffers[number(output, "buffer") & 255]);
    const void *result = glMapBufferRange(GL_COPY_READ_BUFFER, number(output, "offset"), output_size, GL_MAP_READ_BIT);
    GLenum error = glGetError();
    if (error || !result) FAIL("GL error 0x%x", error);

    if (argc == 4) {
        FILE *file = fopen(argv[3], "wb");
        if (!file || (long)fwrite(result, 1, output_size, file) != output_size || fclose(file)) FAIL("cannot write %s", argv[3]);
        return 0;
    }
    const char *expected = load_in(folder, field(output, "file"), output_size), *type = field(output, "dtype");
    double tolerance = atof(field(output, "tolerance"));
    long values = 1, wrong = 0;
    EACH(side, field(output, "shape")) values *= atol(side);
    if (tolerance == 0) values = output_size, type = "\"uint8\""; // the same bytes, whatever they stand for
    for (long index = 0; index < values; ++index) {
        double difference = element(result, index, type) - element(expected, index, type);
        wrong += !(difference <= tolerance && difference >= -tolerance);
    }
    printf("%ld of %ld values are wrong on %s\n", wrong, values, glGetString(GL_RENDERER));
    return wrong != 0;
}
