"""The choices that do not depend on sizes: arithmetic, and the routines that a resize may need."""
