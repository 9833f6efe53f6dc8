// CUDA's half of what prelude.glsl describes: enough of GLSL, in C++, to compile the shaders as they are.
//
// A shader keeps each invocation's state in globals, so it is included inside a struct, of which each
// thread has one. Once everything is inlined and unrolled, that struct lives in registers.

#define CUDA_PRELUDE
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define ALWAYS(condition)
#define INLINE __device__ __forceinline__
// The compiler makes two or three moves of each plain copy in a loop, but only one of adding zero.
#define OPAQUE_COPY(value) ((value) + (SECOND_IS_INT ? params.zero : 0))
// It moves no other instruction into a loop, even one that runs once.
#define BEGIN_STORES ROLLED do {
#define END_STORES asm volatile("" ::: "memory"); } while (OWN_BYTES > STORE_BYTES && params.zero != 0);

typedef unsigned uint;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned long long uint64_t;

namespace glsl {

// Vectors.
template <class T, int N> struct Lanes;
template <class T> struct alignas(8) Lanes<T, 2> { T x, y; };
template <class T> struct Lanes<T, 3> { T x, y, z; };
template <class T> struct alignas(16) Lanes<T, 4> { T x, y, z, w; };

#define EACH_LANE UNROLL for (int i = 0; i < N; ++i)
template <class T, int N> struct Vector : Lanes<T, N> {
    Vector() = default;
    // From scalars and vectors in turn, or one scalar for every lane.
    template <class... Parts> INLINE explicit Vector(Parts... parts) {
        int count = 0;
        (append(count, parts), ...);
        EACH_LANE if (count == 1) (*this)[i] = this->x;
    }
    INLINE T &operator[](int i) { return (&this->x)[i]; }
    INLINE T operator[](int i) const { return (&this->x)[i]; }
    template <class U> INLINE void append(int &count, U value) { if (count < N) (*this)[count++] = T(value); }
    template <class U, int M> INLINE void append(int &count, Vector<U, M> part) {
        UNROLL for (int i = 0; i < M; ++i) append(count, part[i]);
    }
};
typedef Vector<float, 2> vec2; typedef Vector<float, 3> vec3; typedef Vector<float, 4> vec4;
typedef Vector<int, 2> ivec2; typedef Vector<int, 3> ivec3; typedef Vector<int, 4> ivec4;
typedef Vector<uint, 2> uvec2; typedef Vector<uint, 3> uvec3; typedef Vector<uint, 4> uvec4;

#define VECTOR Vector<T, N>
#define OPERATOR(op) \
    template <class T, int N> INLINE VECTOR operator op(VECTOR a, VECTOR b) { EACH_LANE a[i] = a[i] op b[i]; return a; } \
    template <class T, int N, class U> INLINE VECTOR operator op(VECTOR a, U b) { return a op VECTOR(b); } \
    template <class T, int N, class U> INLINE VECTOR operator op(U a, VECTOR b) { return VECTOR(a) op b; } \
    template <class T, int N, class U> INLINE void operator op##=(VECTOR &a, U b) { a = a op b; }
OPERATOR(+) OPERATOR(-) OPERATOR(*) OPERATOR(/) OPERATOR(&) OPERATOR(|) OPERATOR(^) OPERATOR(>>) OPERATOR(<<)

// Built-in functions.
#define LANEWISE(name, To, From, expression) \
    INLINE To name(From x) { return expression; } \
    template <int N> INLINE Vector<To, N> name(Vector<From, N> a) { Vector<To, N> r; EACH_LANE r[i] = name(a[i]); return r; }
LANEWISE(intBitsToFloat, float, int, __int_as_float(x))
LANEWISE(floatBitsToInt, int, float, __float_as_int(x))
LANEWISE(roundEven, float, float, rintf(x))
LANEWISE(trunc, float, float, truncf(x))
LANEWISE(floor, float, float, floorf(x))
INLINE double roundEven(double x) { return rint(x); }
INLINE double trunc(double x) { return ::trunc(x); }
INLINE double floor(double x) { return ::floor(x); }
INLINE double packDouble2x32(uvec2 a) { return __hiloint2double(a.y, a.x); }
INLINE uvec2 unpackDouble2x32(double x) { return uvec2(__double2loint(x), __double2hiint(x)); }
#define precise
#define ROUNDED_PRODUCT __dmul_rn
using ::abs; using ::max; using ::min;
template <class T, int N, class U> INLINE VECTOR min(VECTOR a, U b) { EACH_LANE a[i] = min(a[i], VECTOR(b)[i]); return a; }
template <class T, int N, class U> INLINE VECTOR max(VECTOR a, U b) { EACH_LANE a[i] = max(a[i], VECTOR(b)[i]); return a; }
template <class T, class U> INLINE T clamp(T x, U low, U high) { return min(max(x, low), high); }
INLINE uint bitfieldExtract(uint x, int at, int bits) {
    return bits == 8 ? __byte_perm(x, 0, 0x4440 + at / 8) : x >> at & (1u << bits) - 1;
}
INLINE int bitfieldExtract(int x, int at, int bits) { return int(uint(x) << 32 - at - bits) >> 32 - bits; }
INLINE uint bitfieldInsert(uint x, uint y, int at, int bits) {
    asm("bfi.b32 %0, %1, %0, %2, %3;" : "+r"(x) : "r"(y), "r"(at), "r"(bits));
    return x;
}
#define PACKS_BYTES (__CUDA_ARCH__ >= 750)
LANEWISE(round_to_int, int, float, __float2int_rn(x))
// `word` moves up by two bytes, to make room for these two, which saturate.
INLINE uint push_bytes(uint word, int high, int low) {
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(high), "r"(low));
    return word;
}
INLINE void umulExtended(uint a, uint b, uint &high, uint &low) { high = __umulhi(a, b); low = a * b; }
INLINE uint64_t packUint2x32(uvec2 a) { return uint64_t(a.y) << 32 | a.x; }
INLINE uint16_t to_half(float x) { uint16_t h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h; }
INLINE float from_half(uint16_t h) { float x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h)); return x; }
INLINE uint packHalf2x16(vec2 a) { return to_half(a.x) | uint(to_half(a.y)) << 16; }
INLINE vec2 unpackHalf2x16(uint a) { return vec2(from_half(a), from_half(a >> 16)); }
INLINE void memoryBarrierShared() {}
INLINE void barrier() { __syncthreads(); }
#define gl_WorkGroupID blockIdx
#define gl_NumWorkGroups gridDim
#define gl_LocalInvocationID threadIdx
#define gl_GlobalInvocationID uvec3(blockIdx.x * LOCAL_SIZE_X + threadIdx.x, blockIdx.y, blockIdx.z)
// CUDA keeps lanes in step only where a shuffle names them, so they are found before any has returned.
#define JOIN_LANES(key) joined_lanes = __match_any_sync(~0u, key)
#define from_next_lane(value) __shfl_down_sync(joined_lanes, value, 1)

// Buffers.
template <class T> INLINE T load(const T *from) {
    if constexpr (sizeof(T) == 4) {
        return __ldg(from);
    } else if constexpr (sizeof(T) == 8) {
        return __builtin_bit_cast(T, __ldg((const uint2 *)from));
    } else {
        struct { uint4 parts[sizeof(T) / 16]; } copy;
        UNROLL for (int i = 0; i < sizeof(T) / 16; ++i) copy.parts[i] = __ldg((const uint4 *)from + i);
        return __builtin_bit_cast(T, copy);
    }
}

// While it is checked, it touches no byte outside the tensor: `guard` has copied the vectors that straddle
// its two ends into the thread's own memory, a byte at a time, and loads from there on are sent to those copies.
template <class T> struct Input {
    const T *vectors;
    bool checked = false;
    int first, end;
    const T *ends;

    INLINE T operator[](int i) const {
        if (!checked) return load(vectors + i);
        return *(uint(i - first) < uint(end - first) ? vectors + i : ends + (i >= first));
    }
    INLINE void prefetch(int i) const {
        if (!checked) asm volatile("prefetch.global.L2 [%0];" :: "l"(vectors + i));
    }
    INLINE void guard(int first_byte, int end_byte, bool near, uint4 *room) {
        const int size = sizeof(T);
        first = (first_byte + size - 1) / size, end = max(end_byte / size, first), ends = (T *)room;
        UNROLL for (int side = 0; side < 2; ++side) {
            int start = side == 0 ? (first - 1) * size : end * size;
            if (!near || start + size <= first_byte || start >= end_byte) continue;
            UNROLL for (int at = 0; at < size; ++at) {
                bool inside = start + at >= first_byte && start + at < end_byte;
                ((char *)room)[side * size + at] = inside ? __ldg((const char *)vectors + start + at) : 0;
            }
        }
    }
};

#define VECTOR_STRUCT struct alignas(16)
#define INOUT(Type) Type &
#define INPUT_BUFFER(slot, Block, Type, name) Input<Type> name{(const Type *)buffers[slot]}; static constexpr int name##_slot = slot
#define SOURCE_BUFFER INPUT_BUFFER
#define SECOND_SOURCE_SLOT 4
#define OUTPUT_BUFFER(slot, Block, Type, name) Type *name = (Type *)buffers[slot]
#define SHARED_ARRAY(Type, name, size) static INLINE Type *name##_memory() { __shared__ Type array[size]; return array; } Type *name = name##_memory()
#define DECLARE_PARAMS struct Params { PARAMS_FIELDS }; const Params &params = *(const Params *)params_memory
#define SELECT_PAGE(source, page) source.vectors += page * ((1ll << 30) / (long long)sizeof(*source.vectors))
#define PREFETCH_SOURCE(source, index) source.prefetch(index)
#define GUARD_SOURCE(source, first, end, near) source.guard(first, end, near, guard_memory + 2 * source##_slot)
#define CHECK_SOURCE(source, on) source.checked = on

struct Shader {
    char *const *buffers;
    const void *params_memory;
    uint4 *guard_memory;
    uint joined_lanes;
#include KERNEL_FILE
};

// cuda/launch.py fills this in: a pointer for each binding, and then the parameters.
struct Arguments {
    char *buffers[BINDINGS];
    Shader::Params params;
};

} // namespace glsl

extern "C" __global__ void __launch_bounds__(LOCAL_SIZE_X, RESIDENT_GROUPS) run(const __grid_constant__ glsl::Arguments arguments) {
#if __CUDA_ARCH__ >= 900
    // The kernel may be started before the one ahead of it in the stream has ended, which hides the launch.
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
    uint4 guard_memory[2 * BINDINGS];
    glsl::Shader shader{arguments.buffers, &arguments.params, guard_memory};
    shader.main();
}
