#version 310 es
// One triangle that covers the viewport.

in vec2 corner;

void main() {
    gl_Position = vec4(corner, 0.0, 1.0);
}
