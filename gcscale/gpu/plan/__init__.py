"""From a plan to dispatches. It knows a device only by its `Limits`, and imports no driver."""
