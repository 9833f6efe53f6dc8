"""From whatever a user passes as frames to operands."""
