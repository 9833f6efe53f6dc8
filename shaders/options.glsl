// The values that build options take, and what follows from them. gpu/plan/variant.py lists the options.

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

#define MATH_FLOAT 0
#define MATH_MIXED 1
#define MATH_FIXED 2
#define MATH_STRICT 3
#define MATH_COPY 4
#define MATH_SUBNORMAL 5

#define WALK_DIRECT 0
#define WALK_RING 1
#define WALK_SCATTER 2
#define WALK_Y_FIRST 3
#define WALK_EITHER 4
#define WALK_TEAM 5

#include "declarations.glsl"

#if DST_CHANNELS == 0
#undef DST_CHANNELS
#define DST_CHANNELS CHANNELS
#endif

#define OWN_COLUMNS (COLUMNS - EXTRA_COLUMNS)
#define STEPS_BACK (DST_TAIL == 1 && STORE_BYTES > 0)
#define SHUFFLES (DST_SKEW > 0 && EXTRA_COLUMNS == 0)
#define SRC_BYTES (SRC_TYPE & 0xF)
#define DST_BYTES (DST_TYPE & 0xF)
#define SRC_IS_FLOAT (SRC_TYPE >= TYPE_F16)
#define DST_IS_FLOAT (DST_TYPE >= TYPE_F16)

#ifndef CUDA_PRELUDE
#include "prelude.glsl"
#endif
