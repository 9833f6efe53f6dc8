// Nearest neighbour: elements move bit for bit. The tables carry the sampling policy and the border,
// so Compute Library's SAMPLING_POLICY_* and BORDER_SIZE options are accepted and change nothing.
#define MATH MATH_COPY
#ifndef X_TAPS // in a shared run, the pixels that a column picks from
#define X_TAPS 1
#endif
#define Y_TAPS 1
#ifdef DATA_TYPE_FP16
#define SRC_TYPE TYPE_U16
#define DST_TYPE TYPE_U16
#endif
#include "options.glsl"

#ifdef SCALE_NEAREST_8X
#include "nearest_8x.glsl"
#else // SCALE_NEAREST_GENERIC
#include "resize.glsl"
#endif
