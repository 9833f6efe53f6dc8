"""Resizes of any one to three axes, their gradients, and the torch operator that records both."""
