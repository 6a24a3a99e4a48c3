"""Loopy's interface on polyc, so that a script runs after changing its import. docs/from-loopy.md has the differences.

>>> import polyc.loopy as lp
>>> knl = lp.make_kernel("{ [i] : 0 <= i < n }", "out[i] = 2 * a[i]")
>>> event, (out,) = knl(None, a=a)
"""

# ruff: noqa: F401

from typing import Any as _Any

from pytools.persistent_dict import KeyBuilder as LoopyKeyBuilder

from .auto_test import auto_test_vs_ref
from .callables import PreambleInfo, ScalarCallable
from .codegen import (
    CacheMode,
    CodeGenerationResult,
    allocate_temporaries_for_base_storage,
    clear_in_mem_caches,
    generate_code,
    generate_code_v2,
    get_one_linearized_kernel,
    get_one_scheduled_kernel,
    infer_arg_descr,
    infer_unknown_types,
    linearize,
    pack_and_unpack_args_for_call,
    preprocess_kernel,
    preprocess_program,
)
from .creation import fuse_kernels, make_copy_kernel, make_einsum, make_function, make_kernel, make_program, merge
from .data import AddressSpace, ArrayArg, ConstantArg, GlobalArg, SubstitutionRule, TemporaryVariable, ValueArg
from .diagnostic import AutomaticTestFailure, LoopyError, LoopyWarning
from .fortran import c_preprocess, parse_fortran, parse_transformed_fortran, specialize_fortran_division
from .instruction import (
    Assignment,
    AtomicUpdate,
    BarrierInstruction,
    CallInstruction,
    CInstruction,
    InstructionBase,
    MultiAssignmentBase,
    NoOpInstruction,
    Optional,
)
from .kernel import LoopKernel, TranslationUnit
from .symbolic import LinearSubscript, Reduction, TaggedVariable, TypeCast
from .target import (
    CFamilyTarget,
    CTarget,
    CudaTarget,
    CWithGNULibcTarget,
    ExecutableCTarget,
    ExecutableCWithGNULibcTarget,
    OpenCLTarget,
    Options,
    PyOpenCLTarget,
    TargetBase,
)
from .transform import (
    add_and_infer_dtypes,
    add_barrier,
    add_dependency,
    add_dtypes,
    add_padding_to_avoid_bank_conflicts,
    assume,
    expand_subst,
    find_instructions,
    find_one_rule_matching,
    find_padding_multiple,
    find_rules_matching,
    fix_parameters,
    for_each_kernel,
    inline_callable_kernel,
    map_instructions,
    precompute,
    register_callable,
    register_preamble_generators,
    register_symbol_manglers,
    remove_instructions,
    remove_predicates_from_insn,
    remove_unused_arguments,
    set_argument_order,
    set_options,
    tag_array_axes,
    tag_data_axes,
    tag_inames,
    tag_instructions,
    unprivatize_temporaries_with_inames,
)
from .transform import native as _native
from .types import LoopyType, NumpyType, auto, to_loopy_type
from .version import MOST_RECENT_LANGUAGE_VERSION, VERSION

# The rest of polyc's transforms are called as they are.
globals().update({name: function for name, function in _native.items() if name not in globals()})


def __getattr__(name: str) -> _Any:
    raise AttributeError(f"polyc.loopy has no {name!r}; docs/from-loopy.md lists what it lacks of Loopy")
