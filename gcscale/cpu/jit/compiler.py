"""Object code from LLVM, and back into memory."""

import functools
import gc
import threading
from importlib import import_module
from typing import Any

from gcscale.cpu import target
from gcscale.cpu.target import llvm

# How x86 processors since Haswell like their code. LLVM would otherwise take this from the processor's name.
_X86_TUNING = "fast-variable-crosslane-shuffle", "fast-variable-perlane-shuffle", "fast-dpwssd"
# Enough to tidy what Numba writes. LLVM's own -O1 takes four times as long, and its code is no quicker.
_DRIVER_PASSES = (
    "sroa",
    "simplify_cfg",
    "always_inliner",
    "sroa",
    "ipsccp",
    "dead_arg_elimination",
    "argument_promotion",
    "instruction_combine",
    "simplify_cfg",
    "loop_rotate",
    "global_dead_code_eliminate",
)


class AbandonedError(Exception):
    """The call that needed the code was interrupted."""


def _create_machine(features: tuple[str, ...] = ()) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(target.TRIPLE).create_target_machine(
        cpu="x86-64" if target.IS_X86 else "",
        features=",".join(f"+{feature}" for feature in features),
        opt=2,
        codemodel="jitdefault",
        jit=True,
    )


_machine = functools.cache(_create_machine)


def _parse(text: str, machine: Any) -> Any:
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = target.TRIPLE, str(machine.target_data)
    return module


def compile_routine(name: str, spec: tuple[Any, ...], abandoned: threading.Event) -> bytes:
    """The routine that a function of `cpu.codegen`, named with its module, writes for `spec`."""
    module, function = name.split(".")
    write = getattr(import_module(f"gcscale.cpu.codegen.{module}"), function)
    machine = _machine((*target.FEATURES, *(_X86_TUNING if target.VECTOR_BYTES > 16 else ())))
    parsed = _parse(write(*spec).text(), machine)
    parsed.verify()
    return bytes(machine.emit_object(parsed))


def compile_driver(abandoned: threading.Event) -> bytes:
    """All of `cpu.driver`. It has no vector code, so it is the same for every level of processor."""
    machine, collects = _machine(), gc.isenabled()
    linked = _parse("", machine)
    gc.disable()  # Numba makes millions of objects, and collecting them as it goes adds a quarter
    try:
        # Only code that is not on disk imports Numba.
        for text in import_module("gcscale.cpu.jit.driver_compiler").modules():
            if abandoned.is_set():
                raise AbandonedError
            linked.link_in(_parse(text, machine))
    finally:
        if collects:
            gc.enable()
    for defined in (*linked.functions, *linked.global_variables):
        if not defined.is_declaration and not defined.name.isidentifier():
            defined.linkage = "internal"
    linked.verify()
    passes = llvm.create_new_module_pass_manager()
    for name in _DRIVER_PASSES:
        getattr(passes, f"add_{name}_pass")()
    passes.run(linked, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1)))
    return bytes(machine.emit_object(linked))


def link(code: bytes) -> Any:
    """An engine that holds `code`."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _create_machine())  # it owns its machine
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine
