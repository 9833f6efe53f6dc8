// Every build option, with its default. gpu/plan/variant.py says what each one means.

// The low digit of a type is its size in bytes; the high one is unsigned, signed, float or bfloat.
#define TYPE_U8 0x01
#define TYPE_U16 0x02
#define TYPE_U32 0x04
#define TYPE_S8 0x11
#define TYPE_S16 0x12
#define TYPE_S32 0x14
#define TYPE_F16 0x22
#define TYPE_F32 0x24
#define TYPE_BF16 0x32

#define FORMAT_PLAIN 0
#define FORMAT_NV12 1
#define FORMAT_NV21 2
#define FORMAT_I420 3
#define FORMAT_YUYV 4

#define MATH_FLOAT 0
#define MATH_MIXED 1
#define MATH_FIXED 2
#define MATH_STRICT 3
#define MATH_COPY 4

#define WALK_DIRECT 0
#define WALK_RING 1
#define WALK_SCATTER 2
#define WALK_Y_FIRST 3
#define WALK_EITHER 4
#define WALK_TEAM 5

#ifndef LOCAL_SIZE_X
#define LOCAL_SIZE_X 128
#endif
#ifndef SRC_TYPE
#define SRC_TYPE TYPE_U8
#endif
#ifndef DST_TYPE
#define DST_TYPE TYPE_U8
#endif
#ifndef FORMAT
#define FORMAT FORMAT_PLAIN
#endif
#ifndef MATH
#define MATH MATH_FLOAT
#endif
#ifndef WALK
#define WALK WALK_DIRECT
#endif
#ifndef CHANNELS
#define CHANNELS 1
#endif
#ifndef COLUMNS
#define COLUMNS 1
#endif
#ifndef EXTRA_COLUMNS
#define EXTRA_COLUMNS 0
#endif
#ifndef X_TAPS
#define X_TAPS 0
#endif
#ifndef Y_TAPS
#define Y_TAPS 0
#endif
#ifndef X_CHUNK
#define X_CHUNK 4
#endif
#ifndef X_HELD
#define X_HELD 0
#endif
#ifndef X_IDENTITY
#define X_IDENTITY 0
#endif
#ifndef X_SHARED
#define X_SHARED 0
#endif
#ifndef X_STEP
#define X_STEP 0
#endif
#ifndef SRC_SPREAD
#define SRC_SPREAD 0
#endif
#ifndef SRC_PLANAR
#define SRC_PLANAR 0
#endif
#ifndef SRC_ALIGN
#define SRC_ALIGN 1
#endif
#ifndef LOAD_BYTES
#define LOAD_BYTES 4
#endif
#ifndef SRC_TEXTURE
#define SRC_TEXTURE 0
#endif
#ifndef PREFETCH
#define PREFETCH 0
#endif
#ifndef BURST
#define BURST 0
#endif
#ifndef STORE_BYTES
#define STORE_BYTES 0
#endif
#ifndef DST_SKEW
#define DST_SKEW 0
#endif
#ifndef DST_TAIL
#define DST_TAIL 0
#endif
#ifndef DST_PLANAR
#define DST_PLANAR 0
#endif
#ifndef DST_CHANNELS
#define DST_CHANNELS CHANNELS
#endif
#ifndef DST_ORDER
#define DST_ORDER xyzw
#endif
#ifndef SIZED_INTEGERS
#define SIZED_INTEGERS 0
#endif
#ifndef EXACT_HALF_PACKING
#define EXACT_HALF_PACKING 0
#endif
#ifndef BARRIER_ORDERS_MEMORY
#define BARRIER_ORDERS_MEMORY 0
#endif
#ifndef RAGGED
#define RAGGED 0
#endif
#ifndef BORDER
#define BORDER 0
#endif
#ifndef PREMULTIPLY
#define PREMULTIPLY 0
#endif
#ifndef UNPREMULTIPLY
#define UNPREMULTIPLY 0
#endif
#ifndef ALPHA_APART
#define ALPHA_APART 0
#endif
#ifndef NARROW_BETWEEN
#define NARROW_BETWEEN 0
#endif
#ifndef NARROW_AFTER
#define NARROW_AFTER 0
#endif
#ifndef PRODUCT_SHIFT
#define PRODUCT_SHIFT 0
#endif
#ifndef AFFINE
#define AFFINE 0
#endif
#ifndef ROUND_AWAY
#define ROUND_AWAY 0
#endif
#ifndef TEAM_TAPS
#define TEAM_TAPS 0
#endif

#define OWN_COLUMNS (COLUMNS - EXTRA_COLUMNS)
#define STEPS_BACK (DST_TAIL == 1 && STORE_BYTES > 0)
#define SHUFFLES (DST_SKEW > 0 && EXTRA_COLUMNS == 0)
#define SRC_BYTES (SRC_TYPE & 0xF)
#define DST_BYTES (DST_TYPE & 0xF)
#define SRC_IS_FLOAT (SRC_TYPE >= TYPE_F16)
#define DST_IS_FLOAT (DST_TYPE >= TYPE_F16)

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
