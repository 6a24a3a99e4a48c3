"""The C++ header, the Python stubs and the manual agree with each transform's declaration."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import polyc
from polyc._calls import declarations

ROOT = Path(__file__).resolve().parents[2]
HEADER = re.sub(r"//.*", "", (ROOT / "include/polyc/transforms.h").read_text("utf-8"))
MANUAL = "".join((ROOT / "docs" / page).read_text("utf-8") for page in ("transforms.md", "from-loopy.md"))
STUBS = {
    stub.name: stub.args
    for stub in ast.parse((ROOT / "python/polyc/transforms.pyi").read_text("utf-8")).body
    if isinstance(stub, ast.FunctionDef)
}
SIGNATURES = {each["signature"].partition("(")[0]: each["signature"] for each in declarations()}

# For each kind of parameter, what its annotation in a stub must mention.
ANNOTATIONS = {
    "text": r"str|Literal|_Space|_Dtype",
    "texts": r"Sequence\[str\]",
    "formula": r"str \| float|int \| str",
    "formula_or_false": r"Literal\[False\]",
    "integer": r"^int$",
    "flag": r"^bool",
    "names": r"_Names|_Ordered|Sequence\[str",
    "labels": r"Sequence\[str \| int\]",
    "slabs": r"tuple\[int, int\]",
    "dictionary": r"Mapping",
    "name_lists": r"Mapping\[str, _Names\]",
    "tag": r"str \| None",
    "tag_dictionary": r"Mapping",
    "iname_tags": r"_Tags",
    "levels": r"Sequence\[tuple",
    "array_axes": r"_ArrayAxis",
    "keywords": r"Mapping",
    "none": r"^None$",
}
# C++ has another name for these. Of those that it lacks, two are second names of parameters that it has. The others
# would need an overload of a released function, whose address a program may take.
CPP_NAMES = {
    ("split_iname", "split_iname"): "iname",
    ("chunk_iname", "split_iname"): "iname",
    ("extract_subst", "template"): "pattern",
    ("add_prefetch", "rule_name"): None,
    ("add_prefetch", "temporary_scope"): None,
    ("tag_inames", "force"): None,
    ("tag_inames", "ignore_nonexistent"): None,
}


def parameters_of(name):
    """Each with whether it is unused, its kind and its default."""
    parameters = inspect.signature(getattr(polyc, name)).parameters
    found = re.findall(r"(unused )?(\w+): (\w+)", SIGNATURES[name])
    return {parameter: (bool(unused), kind, parameters[parameter].default) for unused, parameter, kind in found}


def cpp_parameters_of(name):
    """Those of its longest overload, and the members of its options with their initializers."""
    signature = max(re.findall(rf"Kernel {name}\(\s*const Kernel& kernel(.*?)\);", HEADER, re.S), key=len)
    names = re.findall(r"(\w+)(?: = {})?(?:,|$)", re.sub(r"<[^>]*>", "", signature))
    options = re.search(r"(\w+)& options", signature)
    body = re.search(rf"struct {options[1]} {{(.*?)\n}};", HEADER, re.S)[1] if options else ""
    return [each for each in names if each != "options"], dict(re.findall(r"(\w+)(?: = ([^;]*))?;", body))


def test_nothing_is_left_over():
    assert STUBS.keys() == SIGNATURES.keys() == set(polyc.transforms.__all__)
    assert set(re.findall(r"Kernel (\w+)\(\s*const Kernel& kernel", HEADER)) == {"map_instructions", *SIGNATURES}


@pytest.mark.parametrize("name", SIGNATURES)
def test_the_stub_has_the_parameters_and_their_kinds(name):
    stub = STUBS[name]
    annotations = {each.arg: ast.unparse(each.annotation) for each in stub.args + stub.kwonlyargs}
    for parameter, (_, kind, _) in parameters_of(name).items():
        assert re.search(ANNOTATIONS[kind], annotations[parameter]), parameter
    written = inspect.signature(eval(f"lambda {ast.unparse(without_annotations(stub))}: None"))
    outlines = [
        [(each.name, each.kind, each.default is each.empty) for each in signature.parameters.values()]
        for signature in (written, inspect.signature(getattr(polyc, name)))
    ]
    assert outlines[0] == outlines[1]


def without_annotations(arguments):
    copy = ast.parse(f"def f({ast.unparse(arguments)}): ...").body[0].args
    for node in ast.walk(copy):
        if isinstance(node, ast.arg):
            node.annotation = None
    return copy


@pytest.mark.parametrize("name", sorted(SIGNATURES.keys() - {"fix_parameters"}))
def test_cpp_has_each_parameter_that_has_an_effect(name):
    declared = {
        CPP_NAMES.get((name, parameter), parameter): default
        for parameter, (is_unused, kind, default) in parameters_of(name).items()
        if not is_unused and kind != "none"
    }
    declared.pop(None, None)
    positional, options = cpp_parameters_of(name)
    options.pop("stores", None)  # It stands for store_expression=False.
    assert positional == list(declared)[: len(positional)]
    assert options.keys() == declared.keys() - set(positional)
    for option, initializer in options.items():
        in_python = initializer.replace("{", "(").replace("}", ")") or "None"
        assert eval(in_python, {"true": True, "false": False}) == declared[option], option


@pytest.mark.parametrize("name", SIGNATURES)
def test_it_has_help_and_is_in_the_manual(name):
    assert re.match(r"[A-Z].+\.\n", getattr(polyc, name).__doc__)
    assert re.search(rf"\b{name}\b", MANUAL)
