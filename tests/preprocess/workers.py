"""What worker processes run. It is a module of its own so that they import little."""

import os

import numpy as np

import gcscale


def frame(index):
    return np.random.default_rng(index).integers(0, 256, (40, 61, 3), np.uint8)


class Dataset:
    def __init__(self, pre):
        self.pre = pre

    def __len__(self):
        return 6

    def __getitem__(self, index):
        with gcscale.profile() as profile:
            tensor, _ = self.pre(frame(index))
        return tensor[0], os.getpid(), profile.records[0].backend


def tensor_of(frames, pre):
    return pre(frames)[0]
