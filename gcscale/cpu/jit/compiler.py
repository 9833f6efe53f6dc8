"""Object code from LLVM, and back into memory. Only code that is not on disk imports Numba."""

from importlib import import_module
from typing import Any

import llvmlite.binding as llvm

from gcscale.cpu import target


def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(target.TRIPLE).create_target_machine(
        cpu=target.CPU_NAME, features=target.FEATURES, opt=2, codemodel="jitdefault", jit=True
    )


def _object_code(module: Any) -> bytes:
    machine = _machine()
    module.triple, module.data_layout = target.TRIPLE, str(machine.target_data)
    module.verify()
    return bytes(machine.emit_object(module))


def codegen(name: str, spec: tuple[Any, ...]) -> bytes:
    """The routine that a function of `cpu.codegen`, named with its module, writes for `spec`."""
    module, function = name.split(".")
    emit = getattr(import_module(f"gcscale.cpu.codegen.{module}"), function)
    return _object_code(llvm.parse_assembly(emit(*spec).text()))


def driver(name: str, spec: tuple[Any, ...]) -> bytes:
    """All the Numba code."""
    from gcscale.cpu.driver.exports import module

    linked, options = module(), llvm.create_pipeline_tuning_options(speed_level=1)
    builder = llvm.create_pass_builder(_machine(), options)
    builder.getModulePassManager().run(linked, builder)  # to inline what the driver calls for each row
    return _object_code(linked)


def link(code: bytes) -> Any:
    """An engine that holds `code`."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine
