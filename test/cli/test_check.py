"""`polyc check`."""

import re


def test_every_schedule_is_checked(polyc):
    lines = polyc.check("twice").stdout.splitlines()
    assert re.fullmatch(r"twice \[blocks\]: ok at \d+ sizes on emu", lines[0])
    assert lines[1].startswith("twice [unrolled]: ok")
    assert lines[2:] == ["2 passed, 0 failed"]


def test_given_sizes_are_kept(polyc):
    done = polyc.check("twice", "--schedule", "blocks", "--param", "n=40", "--type", "a=i16", "--seed", "5")
    assert done.stdout == "twice [blocks]: ok at 1 size on emu\n1 passed, 0 failed\n"


def test_an_illegal_schedule_fails_with_its_refusal(polyc):
    done = polyc.check("recurrence", status=1)
    assert "[racing]: REFUSED" in done.stdout
    assert re.search(r"error: .*prefix", done.stderr)


def test_assumptions_are_met_or_the_schedule_is_not_checked(polyc):
    lines = polyc.check("choosy", status=1).stdout.splitlines()
    assert lines[0].startswith("choosy [whole_tiles]: ok")
    assert lines[1].startswith("choosy [huge]: NOT CHECKED")
    assert lines[2] == "1 passed, 0 failed, 1 not checked"


def test_subscripts_get_data_that_is_in_range(polyc):
    assert re.match(r"gather \[none\]: ok at \d+ sizes on emu\n", polyc.check("gather").stdout)


def test_a_kernel_that_takes_no_random_data_is_not_checked(polyc):
    done = polyc.check("gather_far", status=1)
    assert "NOT CHECKED" in done.stdout
    assert "table" in done.stderr


def test_ref_is_not_compared_with_itself(polyc, kernels):
    assert "'ref'" in polyc("check", kernels, "--device", "ref", status=2).stderr
