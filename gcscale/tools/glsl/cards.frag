#version 310 es
// The test cards. Row 0 of the framebuffer is row 0 of the array that it is read into.
precision highp float;
precision highp int;

uniform int card;  // the position in CARDS of cards.py
uniform ivec2 size;

layout(location = 0) out vec4 colour;

const float TAU = 6.28318530718;

// Rings that reach the Nyquist frequency at the left and right edges: aliasing shows as extra centres.
vec4 zone_plate(vec2 position) {
    vec2 offset = position - 0.5 * vec2(size);
    float turns = dot(offset, offset) / (2.0 * float(size.x));
    return vec4(vec3(0.5 + 0.5 * cos(TAU * fract(turns))), 1.0);
}

// Grey, red, green and blue bands: banding, a bias or swapped channels show.
vec4 ramps(ivec2 pixel) {
    int band = pixel.y * 4 / size.y;
    vec3 tint = band == 0 ? vec3(1.0) : vec3(equal(ivec3(band), ivec3(1, 2, 3)));
    return vec4(tint * float(pixel.x) / float(size.x - 1), 1.0);
}

// Squares of 1, 2, 4 and 16 pixels, a quadrant each.
vec4 checkerboard(ivec2 pixel) {
    ivec2 quadrant = pixel * 2 / size;
    ivec2 square = pixel >> ivec4(0, 1, 2, 4)[quadrant.y * 2 + quadrant.x];
    return vec4(vec3((square.x + square.y) & 1), 1.0);
}

// Red columns, green rows and white diagonals, one pixel wide, in a frame on the outermost pixels.
vec4 lines(ivec2 pixel) {
    bool framed = any(equal(pixel, ivec2(0))) || any(equal(pixel, size - 1));
    if (framed || (pixel.x + pixel.y) % 47 == 0) return vec4(1.0);
    return vec4(pixel.x % 13 == 0, pixel.y % 17 == 0, 0.0, 1.0);
}

// Hard and soft orange rings. The clear pixels are green, which a filter that ignores alpha drags in.
vec4 alpha_edges(vec2 position) {
    float radius = distance(position, 0.5 * vec2(size)) / float(size.y);
    float phase = fract(radius * 6.0);
    float alpha = position.x < 0.5 * float(size.x) ? step(phase, 0.5) : max(1.0 - 1.5 * phase, 0.0);
    return alpha > 0.0 ? vec4(1.0, 0.4, 0.0, alpha) : vec4(0.0, 1.0, 0.0, 0.0);
}

void main() {
    ivec2 pixel = ivec2(gl_FragCoord.xy);
    if (card == 0) colour = zone_plate(gl_FragCoord.xy);
    else if (card == 1) colour = ramps(pixel);
    else if (card == 2) colour = checkerboard(pixel);
    else if (card == 3) colour = lines(pixel);
    else colour = alpha_edges(gl_FragCoord.xy);
}
