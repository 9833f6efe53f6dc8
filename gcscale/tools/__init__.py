"""Commands that inspect, check and export the shaders."""
