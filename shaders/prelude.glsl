// The other files compile both as GLSL and, after prelude.cuh, as CUDA C++. This is GLSL's half of what
// differs. To stay within both, a shader:
//
// - declares buffers, workgroup memory and `inout` parameters with the macros below;
// - puts UNROLL before a loop whose index picks from an array, which must stay in registers;
// - ends float literals with `f`, picks one lane at a time (`.x`, never `.xy` or `.r`), and assigns
//   neither whole arrays nor constructed structs.

#if SIZED_INTEGERS
#extension GL_NV_gpu_shader5 : require
#endif
#if SHUFFLES
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#endif
#if SRC_TEXTURE
#extension GL_EXT_texture_buffer : require
#endif

// Arrays stay in registers only if the loops over them unroll. Left to itself, NVIDIA's compiler gives
// up on the larger variants, which then run ten times slower. Other compilers ignore this.
#pragma optionNV(unroll all)

precision highp float;
precision highp int;

layout(local_size_x = LOCAL_SIZE_X) in;

#define UNROLL
#define ROLLED // before a loop that is quicker if it is not unrolled
#define PACKS_BYTES 0 // whether there are `round_to_int` and `push_bytes`: see prelude.cuh
#define ROUNDED_PRODUCT(a, b) (a * b) // of doubles, in a `precise` expression: never fused with a sum
#define OPAQUE_COPY(value) (value)
// A branch that is always taken. Mesa 25 and 26 forward a copy out of an array that a loop indexes past a
// later write to that array, and so read the wrong row. No copy is forwarded out of a branch.
#define ALWAYS(condition) if (condition)
#define BEGIN_STORES // and END_STORES: round stores that should have nothing between them
#define END_STORES
#define INOUT(Type) inout Type
#define INPUT_BUFFER(slot, Block, Type, name) layout(std430, binding = slot) readonly restrict buffer Block { Type name[]; }
#define SOURCE_BUFFER INPUT_BUFFER // of pixels, which on CUDA are the caller's and have no margins
#define OUTPUT_BUFFER(slot, Block, Type, name) layout(std430, binding = slot) restrict buffer Block { Type name[]; }
#define SHARED_ARRAY(Type, name, size) shared Type name[size]
#define VECTOR_STRUCT struct
#define SECOND_SOURCE_SLOT 0
#define DECLARE_PARAMS layout(std140, binding = 0) uniform shader_params { PARAMS_FIELDS } params
#define SELECT_PAGE(source, page) // a GL dispatch reads one bound range
#define JOIN_LANES(key) // those with equal keys will shuffle together
#define from_next_lane(value) subgroupShuffleDown(value, 1u)
