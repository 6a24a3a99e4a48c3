"""The import sees the flags that the compiler sees, or says that it does not."""

import json

import pytest

SOURCE = """
#ifndef K
#define K 1
#endif
void f(int n, float* a, char* c) { for (int i = 0; i < n; i++) a[i] = K + 0.5 * c[i]; }
"""


@pytest.fixture(autouse=True)
def database(tmp_path):
    """Writes a database in the folder `where`, whose commands run in the folder `build`."""
    (tmp_path / "a.c").write_text(SOURCE)
    (tmp_path / "build").mkdir()

    def write(*commands, file="../a.c", where="build"):
        entries = [{"directory": str(tmp_path / "build"), "file": file, "command": command} for command in commands]
        (tmp_path / where / "compile_commands.json").write_text(json.dumps(entries))

    return write


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("cc @outer.rsp -c ../a.c", []),
        ("cc @whole.rsp", []),
        ("cc -c ../a.c", ["@build/inner.rsp"]),
        ("clang -DK=2 -c -- ../a.c", ["-DK=77"]),
        ("cc ../other.c ../a.c -DK=77 -oa.out", []),
        ("cc -c ../a.c", ["-include", "k.h"]),
        ("cc -c ../a.c", ["-I.", "-include", "only_here.h"]),
        ("cc -include k.h -c ../a.c", ["-UK", "-include", "build/77.h"]),
        ("ccache icecc cc -DK=77 -c ../a.c", []),
        ("g++ -DK=77+__cplusplus*0 -c ../a.c", []),
        ("cc -DK=77+__cplusplus*0 -c ../a.c", ["-x", "c++"]),
        ("cc '-DK=77*sizeof((char){0})' -c ../a.c -x assembler ../b.s", []),
        ("clang-cl /DK=77 /c ../a.c", []),
    ],
)
def test_flags_reach_clang(run_import, database, tmp_path, command, flags):
    files = {
        "build/outer.rsp": "@inner.rsp",
        "build/inner.rsp": "-D 'K=(70 + 7)'",
        "build/whole.rsp": "-c ../a.c -DK=77 -MD -MF a.d -o a.o",
        "build/k.h": "#define K 2",
        "build/77.h": "#define K 77",
        "k.h": "#define K 77",
        "only_here.h": "#define K 77",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    database(command)
    before = set(tmp_path.rglob("*"))
    done = run_import("a.c", "-p", "build", "--", *flags)
    assert "77" in done.stdout
    assert done.stderr == ""
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("compiler", "flags", "char"),
    [
        ("aarch64-linux-gnu-gcc", [], "u8"),
        ("x86_64-linux-gnu-gcc", [], "i8"),
        ("ccache /opt/cross/bin/aarch64-linux-gnu-gcc-12.2", [], "u8"),
        ("env distcc arm-none-eabi-g++", [], "u8"),
        ("aarch64-linux-gnu-clang -target x86_64-linux-gnu", [], "i8"),
        ("aarch64-linux-gnu-gcc", ["--target=x86_64-linux-gnu"], "i8"),
    ],
)
def test_the_compilers_name_gives_the_target(run_import, database, compiler, flags, char):
    database(f"{compiler} -c ../a.c")
    assert f"arg c : {char}[" in run_import("a.c", "-p", "build", "--", *flags).stdout


def test_single_precision_constants(run_import):
    assert "0.5 *" in run_import("a.c").stdout
    assert "0.5f *" in run_import("a.c", "--", "-fsingle-precision-constant").stdout


def test_a_file_that_is_not_listed_borrows_no_flags(run_import, database):
    database("cc -DK=77 -c ../a_too.c", file="../a_too.c", where=".")
    done = run_import("a.c")
    assert "77" not in done.stdout
    assert "warning: it has no command for a.c" in done.stderr


def test_a_plain_list_of_flags_is_found(run_import, tmp_path):
    (tmp_path / "compile_flags.txt").write_text("-DK=77\n")
    assert "77" in run_import("a.c").stdout


@pytest.mark.parametrize(
    ("commands", "warning"),
    [
        (["rx-elf-gcc -c ../a.c"], "no target 'rx-elf'"),
        (["env CPATH=include cc -c ../a.c"], "'CPATH=include' is left out"),
        (["cc -fconserve-stack -c ../a.c"], "'-fconserve-stack'"),
        (["wrapper --quiet cc -c ../a.c"], "'cc' is left out"),
        (["cc -c ../a.c", "cc -DK=2 -c ../a.c"], "several commands"),
    ],
)
def test_what_is_left_out_is_reported(run_import, database, commands, warning):
    database(*commands)
    assert warning in run_import("a.c", "-p", "build").stderr


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("cc @absent.rsp -c ../a.c", "response file 'absent.rsp'"),
        ("cc @itself.rsp -c ../a.c", "recursive"),
        ("cc -c ../a.c -D", "'-D' lacks its value"),
        ("avr-gcc -c ../a.c", "an int of 32 bits"),
    ],
)
def test_a_command_that_cannot_be_followed_is_refused(run_import, database, tmp_path, command, reason):
    (tmp_path / "build" / "itself.rsp").write_text("@itself.rsp")
    database(command)
    assert reason in run_import("a.c", "-p", "build", status=1).stderr


def test_a_damaged_database_is_refused_also_when_it_is_only_found(run_import, tmp_path):
    (tmp_path / "compile_commands.json").write_text("{}")
    assert "compile_commands.json: error" in run_import("a.c", status=1).stderr
