"""Resize images and tensors on any GPU, with the numbers your model was trained with."""
