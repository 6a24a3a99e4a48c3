"""`polyc cc` as a compiler."""

import shutil
from pathlib import Path

import pytest

SQUARES = """\
void squares(int n, int* a) {
#pragma scop
    for (int i = 0; i < n; i++) a[i] = i * i;
#pragma endscop
}
"""
MAIN = """\
int printf(const char*, ...);
void squares(int n, int* a);
int main(void) {
    int a[4];
    squares(4, a);
    printf("%d %d\\n", a[2], a[3]);
    return 0;
}
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())


@pytest.fixture
def launches(run):
    """What a program prints, and how many kernels it runs."""

    def start(program="./a.out", device="ref"):
        done = run(program, POLYC_DEVICE=device, POLYC_REPORT="all")
        assert "warning" not in done.stderr
        return done.stdout, done.stderr.count("note: ran on")

    return start


@pytest.mark.usefixtures("cc")
def test_the_example_is_built_by_make_with_an_installed_polyc(run, build_dir, tmp_path):
    run("cmake", "--install", build_dir, "--prefix", "first")
    prefix = Path("first").rename(tmp_path / "moved, with spaces")
    folder = shutil.copytree(prefix / "share" / "doc" / "polyc" / "examples" / "heat", "heat")
    report = run("make", "-C", folder, f"CC='{prefix}/bin/polyc' cc --function summarize").stderr
    assert report.count("note: offloaded") == 2
    assert str(prefix) in run("ldd", "heat/heat").stdout
    done = run("heat/heat", 12, 16, POLYC_DEVICE="ref", POLYC_REPORT="all")
    assert done.stderr.count("ran on ref") == 8
    assert done.stdout == run("heat/heat", 12, 16, POLYC_DEVICE="none").stdout
    run("make", "-C", folder, "--question")
    run("make", "-C", folder, "--question", "--what-if", "plate.h", "plate.o", status=1)


def test_objects_archives_and_shared_libraries(cc, run, launches):
    write({"lib/squares.c": SQUARES, "main.c": MAIN, "flags": "-c '-fPIC'\r\nlib/squares.c"})
    assert cc("@flags").stderr == "lib/squares.c:2: note: offloaded up to line 3, as the kernel 'squares'\n"
    run("ar", "rcs", "libsquares.a", "squares.o")
    assert cc("main.c", "-L.", "-l", "squares", "-Wl,-z,defs").stderr == ""
    assert launches() == ("4 9\n", 1)
    cc("-shared", "-fvisibility=default", "squares.o", "-o", "shared.so")
    run("cc", "main.c", "./shared.so", "-oplain")
    assert launches("./plain") == ("4 9\n", 1)


def test_a_program_with_no_kernel_does_not_need_polyc(cc, run):
    write({"main.c": "int main(void) { return 0; }\n"})
    assert cc("main.c").stderr == ""
    assert "polyc" not in run("ldd", "a.out").stdout


@pytest.mark.parametrize(
    ("words", "status"),
    [(words, 0) for words in ("-E a.c", "-MM a.c", "-fsyntax-only a.c", "--version", "-dumpversion", "a.h")]
    + [(words, 1) for words in ("-c absent.c", "-c bad.c", "a.c -o")],
)
def test_what_makes_no_kernel_is_the_compilers_own(cc, run, words, status):
    write({"a.c": SQUARES, "a.h": "int f(void);\n", "bad.c": SQUARES + "int x = y;\n"})
    ours, theirs = cc(*words.split(), status=status), run("cc", *words.split(), status=status)
    assert (ours.stdout, ours.stderr) == (theirs.stdout, theirs.stderr)


def test_warnings_and_files_for_make_are_the_compilers_own(cc, run):
    write({"src/a.c": '#include "a.h"\n' + SQUARES.replace("int n,", "int n, int idle,"), "src/a.h": "", "out/x": ""})
    words = ["-Wunused-parameter", "-MD", "-MP", "-c", "src/a.c", "-o", "out/a.o"]
    warnings = run("cc", *words).stderr
    rules = Path("out/a.d").read_text()
    Path("out/a.d").unlink()
    assert "idle" in warnings
    assert cc(*words).stderr == warnings + "src/a.c:3: note: offloaded up to line 4, as the kernel 'squares'\n"
    assert Path("out/a.d").read_text() == rules
    Path("out/a.o").unlink()
    cc(*words, "-Werror", status=1)
    assert not Path("out/a.o").exists()


def test_assembly_goes_to_standard_output_once(cc):
    write({"a.c": SQUARES})
    assembly = cc("-S", "-std=c99", "-pedantic-errors", "a.c", "-o", "-").stdout
    assert "polyc_cc_launch" in assembly
    assert assembly.count("\nsquares:") == 1


def test_odd_names_includes_and_places(cc, launches):
    name = "sub dir/a \"b\" %s 'ü' \\??(.txt"
    main = MAIN.replace("    return", '    printf("%s:%d\\n", __FILE__, __LINE__);\n    return')
    text = '\ufeff#include "../beside.h"\n#define n 0\n#define int_ int\n' + main
    write({name: text.replace("int n,", "int,").replace("\n", "\r\n"), "beside.h": SQUARES.replace("i * i", "i * K")})
    cc("-g3", "-D", "K=3", "-x", "c", name, "-o", "odd $name")
    assert launches("./odd $name") == (f"6 9\n{name}:10\n", 1)


def test_cpp_is_linked_with_c(cc, launches):
    write(
        {
            "main.c": MAIN,
            "a.cpp": """
                namespace tuning { int offset = 1; }
                const char* text = R"(unbalanced { ; "
                #pragma scop
                )";
                template <class T> static void fill(int n, T* __restrict a) {
                    for (int i = 0; i < n; i++) a[i] = i + tuning::offset + 1'000;
                }
                extern "C" void squares(int n, int* a) {
                    try { throw new int(n); } catch (int* count) { fill(*count, a); delete count; }
                }""",
        }
    )
    cc("--function=fill", "-std=c++17", "-c", "a.cpp", "main.c")
    cc("a.o", "main.o")
    assert launches() == ("1003 1004\n", 1)


def test_the_loops_of_a_function_are_offloaded_and_the_rest_stays(cc, launches):
    write(
        {
            "a.c": """\
                int printf(const char*, ...);
                #define CLEAR(a) for (int k = 0; k < n; k++) a[k] = 0
                int work(int n, int* a) {
                    if (n < 1) return 0;
                    CLEAR(a); printf("start\\n");
                    for (int t = 0; t < 2; t++) {
                        #pragma omp parallel for
                        for (int i = 0; i < n; i++) a[i] += i;
                        a[0]++;
                        for (int i = 0; i < n; i++) a[i] *= 2;
                        printf("%d\\n", a[3]);
                    }
                    int total = 0;
                    if (n > 2) for (int i = 0; i < n; i++) total += a[i]; else printf("few\\n");
                    return total;
                }
                int main(void) { int a[4]; printf("%d\\n", work(4, a)); }
            """
        }
    )
    report = cc("--function", "work", "--function", "wrok", "-fopenmp", "a.c").stderr
    assert [line for line in report.splitlines() if "note: offloaded" in line] == [
        "a.c:5: note: offloaded up to line 5, as the kernel 'work'",
        "a.c:8: note: offloaded up to line 10, as the kernel 'work_1'",
        "a.c:14: note: offloaded up to line 14, as the kernel 'work_2'",
    ]
    assert "a.c:6: warning: not offloaded: " in report
    assert "no source defines a function 'wrok'" in report
    assert launches() == ("start\n6\n18\n42\n", 4)


@pytest.mark.parametrize(("name", "launched", "declined"), [("surroundings.c", 6, 1), ("references.cc", 3, 0)])
def test_a_region_fits_the_code_around_it(cc, run, name, launched, declined):
    assert "warning" not in cc("-fopenmp", "-fwrapv", Path(__file__).with_name("programs") / name).stderr
    done = run("./a.out", POLYC_DEVICE="ref", POLYC_REPORT="all")
    assert done.stdout == run("./a.out", POLYC_DEVICE="none").stdout
    assert (done.stderr.count("ran on ref"), done.stderr.count("the original C runs")) == (launched, declined)


def test_a_cpp_compiler_takes_all_sources_for_cpp(cc, launches):
    write({"a.c": SQUARES, "main.c": 'extern "C" ' + MAIN})
    cc("--compiler", "c++", "a.c", "main.c")
    assert launches() == ("4 9\n", 1)


LOOP = "for (int i = 0; i < n; i++) a[i] = "
STAYS = {
    "a call": ("int g(int);", f"{LOOP}g(i);", "", "'g'"),
    "a declaration": ("", f"int k = 2; {LOOP}k;", "a[0] = k;", "declares 'k', which the code after it uses"),
    "a hidden name": ("int n; static int g(void) { return n; }", f"{LOOP}g();", "", "'n' that cannot be named"),
    "another text": ("#ifdef __clang__\n#define K 1\n#else\n#define K 2\n#endif", f"{LOOP}K;", "", "sees other code"),
    "a team's loop": ("", f"\n#pragma omp for\n{LOOP}1;", "", "threads that start outside the region"),
    "two blocks": ("", f"if (n) {{ {LOOP}1;", "}", "must start and end in one block"),
    "an old extent": ("", f"{{ typedef int row[n]; n++; {LOOP}sizeof(row); }}", "", "change after its 'typedef'"),
    "a cleanup": ("void g(int*);", f"{{ int k __attribute__((cleanup(g))) = 1; {LOOP}k; }}", "", "to clean it up"),
    "only for GCC": ("void g(void) { void nested(void) {} }", f"{LOOP}1;", "", "cannot read this file"),
}


@pytest.mark.parametrize("case", STAYS)
def test_what_cannot_be_offloaded_is_compiled_as_it_is(cc, run, case):
    before, region, after, reason = STAYS[case]
    write({"a.c": f"{before}\nvoid f(int n, int* a) {{\n#pragma scop\n{region}\n#pragma endscop\n{after}\n}}\n"})
    first_line = cc("--compiler", "gcc -fopenmp", "-fopenmp", "-c", "a.c").stderr.splitlines()[0]
    assert "warning: not offloaded: " in first_line
    assert reason in first_line
    assert "polyc" not in run("nm", "a.o").stdout


def test_code_that_takes_no_launch_is_still_built(cc, run):
    write(
        {
            "a.cpp": "constexpr " + SQUARES + "constexpr int last() { int a[3]{}; squares(3, a); return a[2]; }\n"
            "int four[last()];"
        }
    )
    assert "not offloaded: the compiler rejects" in cc("-c", "a.cpp").stderr
    assert "four" in run("nm", "a.o").stdout


def test_an_edited_schedule_is_used(cc, run):
    write({"a.c": SQUARES + MAIN})
    assert "kept/a.squares.knl: note: written" in cc("--keep", "kept", "-c", "a.c").stderr
    kept = Path("kept/a.squares.knl")

    def schedule(calls):
        head = kept.read_text().partition("schedule auto")[0]
        write({kept: f"{head}schedule auto for squares\n{calls}\nend\n".replace("\n", "\r\n")})

    schedule("when n > 4\nsplit_iname('i', 2)")
    write({"a.c": SQUARES.replace("i * i", "i + i") + MAIN})
    assert "is rewritten" in cc("--keep", "kept", "a.c").stderr
    assert "i + i" in kept.read_text()
    done = run("./a.out", POLYC_DEVICE="ref")
    assert done.stdout == "4 6\n"
    assert "the original C runs" in done.stderr

    schedule("split_iname('j', 2)")
    Path("a.out").unlink()
    assert cc("--keep", "kept", "a.c", status=1).stderr.startswith("kept/a.squares.knl:")
    assert not Path("a.out").exists()


def test_wrong_usage(cc):
    assert "--keep" in cc("--help").stdout
    assert "--function needs a value" in cc("a.c", "--function", status=2).stderr
    assert "cannot start the compiler" in cc("--compiler", "./absent", "a.c", status=3).stderr
    cc(status=2)
