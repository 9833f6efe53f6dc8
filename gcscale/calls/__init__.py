"""From the arguments of `resize` to a call that the binder keeps."""
