// Every filter. The tables say which.
#include "options.glsl"
#include "resize.glsl"
