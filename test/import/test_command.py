"""What `polyc import` takes from a file, and what it refuses."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

SCALE = "void scale(int n, float* a) {\n    for (int i = 0; i < n; i++) a[i] *= FACTOR;\n}\n"
FILL = "void fill(int n, float* a) {\n    for (int i = 0; i < n; i++) a[i] = 1;\n}\n"
PREAMBLE = """#include <stdlib.h>
#include <string.h>
struct node { struct node* next; float x; };
float unknown(float);
int twice(int k) { return k < 1 ? 0 : 2 + twice(k - 1); }
void f(int n, float* a, float* b, int* p, float** rows, struct node* list, struct node* nodes) {
    int i = 0;
"""


@pytest.mark.parametrize(
    ("line", "culprit", "reason"),
    [
        ("again: a[i] = 0; if (++i < n) goto again;", "goto", "goes back"),
        ("goto inside; for (; i < n; i++) { inside: a[i] = 0; }", "goto", "into a loop"),
        ("for (;;) a[0] = 0;", "for", "never ends"),
        ("for (; list; list = list->next) a[0] += list->x;", "list;", "pointer chasing"),
        ("a[0] = (nodes + n)->x;", "(nodes", "several types"),
        ("rows[0] = a;", "rows", "pointer in memory"),
        ("a[0] = a < b;", "a < b", "one array"),
        ("a[0] = (n ? a : b)[1];", "n ?", "choice between pointers"),
        ("float* t = NULL; a[0] = t[1];", "t[1]", "null pointer"),
        ("for (; i < n; i++) a[i] = unknown(a[i]);", "unknown", "'unknown'"),
        ("for (; i < n; i++) a[i] = rand();", "rand", "'rand'"),
        ("float* t = malloc(n);", "malloc", "whole number of cells"),
        ("float* t = malloc(p[0] * sizeof(float));", "malloc", "integer parameters"),
        ("for (; i < n; i++) { b[0] = a[0]; a = malloc(4); a[0] = i; }", "for", "allocates for the next"),
        ("free(a);", "free", "did not allocate"),
        ("memset(a, n, 8);", "n,", "with a constant"),
        ("memcpy(a, p, 8);", "memcpy", "different types"),
        ("*(int*)a = 1;", "(int*)", "another type"),
        ("void* v = a;", "void", "no type like 'void'"),
        ("long double x = a[0];", "long", "'long double'"),
        ("float t; a[0] = t;", "a[0]", "'t' is read before it is set"),
        ("float t[2]; t[0] = 1; a[0] = t[1];", "a[0]", "'t' is read before it is written"),
        ("float t[p[0]];", "p[0]", "an extent of 't'"),
        ("for (; i < n; i++) b[i] = a[i - 1];", "a[i - 1]", "can be negative"),
        ("a[0] = ;", ";", "expected expression"),
    ],
)
def test_refuses_at_the_source_line(run_import, tmp_path, line, culprit, reason):
    (tmp_path / "f.c").write_text(f"{PREAMBLE}{line}\n}}\n")
    error = run_import("f.c", "--function", "f", "-o", "f.knl", status=1).stderr
    place, message = error.splitlines()[0].split(": error: ")
    assert place == f"f.c:8:{line.index(culprit) + 1}"
    assert reason in message
    assert line in error
    assert not (tmp_path / "f.knl").exists()


def test_refuses_recursion_in_the_callee(run_import, tmp_path):
    (tmp_path / "f.c").write_text(PREAMBLE + "p[0] = twice(p[0]);\n}\n")
    assert re.match(r"f\.c:5:\d+: error: 'twice' is recursive", run_import("f.c", "--function", "f", status=1).stderr)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("a[0] = " + " + ".join(["a[1]"] * 1000) + ";", "nests too deeply"),
        ("a[0] = 1; static float* kept; kept = a + (int)a[1];", "depends on data"),
        ("for (;;) {\n#pragma scop\nif (a[0]) break;\n#pragma endscop\n}", "leaves the region"),
        ("float t = a[0];", "nothing to import"),
        ("\n#pragma scop\na[0] = 1;\n", "no '#pragma endscop'"),
        ("{\n#pragma scop\na[0] = 1; }\n#pragma endscop\n", "start and end in one block"),
    ],
    ids=["deep", "pointer", "jump", "no effect", "open region", "crooked region"],
)
def test_refuses_what_has_no_end_or_no_point(run_import, tmp_path, body, reason):
    (tmp_path / "f.c").write_text(f"void f(float* a) {{ {body} }}\n")
    assert reason in run_import("f.c", status=1).stderr


def test_a_region_takes_what_is_set_before_it_and_gives_what_is_read_after(run_import, tmp_path):
    (tmp_path / "f.c").write_text("""#include <stdio.h>
#include <stdlib.h>
float gain;
int main(int argc, char** argv) {
    int i, n = atoi(argv[1]);
    float offset = 0.5f, total = 0, scratch[64], t, *x = malloc(n * sizeof *x);
    for (i = 0; i < n; i++) x[i] = rand();
#pragma scop
    for (i = 0; i < n; i++) { t = x[i] + offset; scratch[i] = t * gain; }
    for (i = 0; i < n; i++) total += scratch[i];
#pragma endscop
    for (i = 0; i < 2; i++) printf("%f", total);
#pragma scop
    x[0] = 0;
#pragma endscop
}
""")
    first, second = run_import("f.c").stdout.split("\nkernel ")
    assert sorted(re.findall(r"arg (.*)", first)) == [
        "argc : i32",
        "gain : f32",
        "n : i32",
        "total : f32",
        "x : f32[n] in_buffer",
    ]
    assert "<f32> offset = 0.5f" in first
    assert "temp scratch : f32[64]" in first
    assert "assume n <= 64" in first
    assert re.search(r"^    total = ", first, re.M)
    assert second.startswith("main_1\n")


def test_chooses_the_function(run_import, tmp_path):
    (tmp_path / "one.c").write_text(FILL + "int square(int x) { return x * x; }\nint main() { fill(0, 0); }\n")
    assert run_import("one.c").stdout.startswith("kernel fill\n")
    assert "'absent'" in run_import("one.c", "--function", "absent", status=1).stderr
    (tmp_path / "two.c").write_text(FILL + SCALE)
    assert "fill, scale" in run_import("two.c", "--", "-DFACTOR=2", status=1).stderr


def test_passes_flags_to_clang(run_import, tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include" / "factor.h").write_text("#define FACTOR (BASE + 1)\n")
    (tmp_path / "f.c").write_text('#include "factor.h"\n' + SCALE)
    assert run_import("f.c", "-o", "f.knl", "--", "-Iinclude", "-D", "BASE=2", "-fopenmp").stdout == ""
    assert "a[i] * 3.0f" in (tmp_path / "f.knl").read_text()
    assert "'factor.h' file not found" in run_import("f.c", status=1).stderr


def test_takes_flags_from_compile_commands(run_import, tmp_path):
    (tmp_path / "f.c").write_text('#include "factor.h"\n' + SCALE)
    (tmp_path / "other.c").write_text(FILL)
    build = tmp_path / "build"
    build.mkdir()
    (build / "factor.h").write_text("#define FACTOR BASE\n")
    entry = {"directory": str(build), "file": "../f.c", "command": "gcc -I. -DBASE=5 -MD -MF f.d -c ../f.c -o f.o"}
    (build / "compile_commands.json").write_text(json.dumps([entry]))
    assert "5.0f" in run_import("f.c", "-p", "build").stdout
    assert "6.0f" in run_import("f.c", "-p", "build/compile_commands.json", "--", "-DBASE=6").stdout
    assert "no command for other.c" in run_import("other.c", "-p", "build", status=1).stderr
    assert "nowhere" in run_import("f.c", "-p", "nowhere", status=1).stderr
    shutil.copy(build / "compile_commands.json", tmp_path)
    assert "5.0f" in run_import("f.c").stdout
    assert sorted(path.name for path in build.iterdir()) == ["compile_commands.json", "factor.h"]


def test_wrong_files(run_import, tmp_path):
    (tmp_path / "f.c").write_text(FILL)
    assert "absent.c" in run_import("absent.c", status=1).stderr
    assert "directory" in run_import(".", status=1).stderr
    run_import("f.c", "-o", "f.c", status=2)
    assert (tmp_path / "f.c").read_text() == FILL


@pytest.mark.usefixtures("run_import")
def test_says_that_the_importer_is_missing(program, tmp_path):
    (tmp_path / "f.c").write_text(FILL)
    command = [shutil.copy(program, tmp_path), "import", tmp_path / "f.c"]
    done = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True, check=False)
    assert done.returncode == 3
    assert "polyc-import" in done.stderr


def test_the_manuals_example(run_import, tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "importing.md").read_text(encoding="utf-8")
    c, knl = re.findall(r"^```(?:c|knl)\n(.*?)^```", manual, re.M | re.S)
    (tmp_path / "f.c").write_text(c)
    assert run_import("f.c").stdout == knl


@pytest.mark.parametrize(("target", "status"), [("a", 1), ("b", 0)])
def test_a_reference_to_either_cell_is_a_copy_only_if_the_call_leaves_them_alone(run_import, tmp_path, target, status):
    (tmp_path / "f.cc").write_text(
        "static void add(int n, int* row, const int& x) { for (int i = 0; i < n; i++) row[i] += x; }\n"
        f"void f(int n, int* a, int* b) {{ add(n, {target}, a[0] < a[1] ? a[1] : a[0]); }}\n"
    )
    errors = run_import("f.cc", "--function", "f", status=status).stderr
    assert ("f.cc:2:33: error: this call changes 'a'" in errors) == (status == 1)


def test_a_scalar_whose_address_is_taken_is_an_output_if_it_is_read_later(run_import, tmp_path):
    (tmp_path / "f.c").write_text(
        "void get(float*);\nfloat f(int n, float* a) {\nfloat factor;\nget(&factor);\n#pragma scop\n"
        "for (int i = 0; i < n; i++) a[i] *= factor;\n#pragma endscop\nreturn factor;\n}\n"
    )
    assert re.search(r"^    factor = ", run_import("f.c").stdout, re.MULTILINE)
