"""Resizes and devices for the tests that force a variant on the planner."""

from dataclasses import replace

from gcscale import DataLayout, InterpolationPolicy
from gcscale.conventions import resolve
from gcscale.conventions.planner import make_plan
from gcscale.core.kernel_info import Request
from gcscale.gles.device import get_device
from gcscale.gpu.plan.profile import shipped_profile
from gcscale.tools.seeded import SeededJob, laid_out


def large_gpu(**changes):
    own = get_device().limits
    return replace(own, profile=shipped_profile("nvidia"), invocations=1024, shared_bytes=16 << 10, **changes)


def resize_job(shape, size, data_type, layout=DataLayout.NHWC, policy="bicubic", border=None):
    """`shape` is (batch, height, width, channels) in either layout."""
    src, dst = (laid_out(each, data_type, layout) for each in (shape, (shape[0], *size, shape[3])))
    info = resolve(None).kernel_info(Request(InterpolationPolicy(policy), border=border))
    return SeededJob(make_plan(src, dst, info), src, dst)
