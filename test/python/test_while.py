"""Loops that end on data."""

import numpy as np
import pytest

import polyc

STEPS = """kernel steps
    domain { [i] : 0 <= i < n }
    domain { [k] : 0 <= k < limit }
    domain { [j] : 0 <= j < 3 }
    arg x : i32[n]
    arg count : i32[n]
    for i
        <> v = x[i]  {id=load}
        if v > 0 and i != 2
            LOOP v != 1
                <> odd = sum(j, v % 2 if j == 1 else 0)  {id=test, dep=load}
                v = 3 * v + 1 if odd else v // 2  {dep=test}
                count[i] = count[i] + 1  {dep=load}
            end
        end
    end
end
"""
X = np.array([27, 1, 6, -5, 97, 6], np.int32)


@pytest.mark.parametrize(("device", "schedule"), [("ref", "none"), ("cpu", "auto"), ("emu", "auto")])
def test_a_thread_leaves_when_its_loop_is_over(device, schedule):
    endless = polyc.load_text(STEPS.replace("LOOP", "while"), schedule=schedule).on(device)
    assert endless(x=X, limit=0).tolist() == [111, 0, 0, 0, 118, 8]
    bounded = polyc.load_text(STEPS.replace("LOOP", "for k while"), schedule=schedule).on(device)
    assert bounded(x=X, limit=112).tolist() == [111, 0, 0, 0, 112, 8]


def test_the_loop_around_stays_parallel():
    text = polyc.load_text(STEPS.replace("LOOP", "while"), schedule="auto").compile(parameters={"n": 1 << 20})
    assert "blockIdx" in text
    assert "while (" in text


def test_a_condition_that_has_failed_stays_failed():
    text = "kernel k\ndomain { [i] : 0 <= i < n }\nfor i while x[i] > 0\ny[i] = x[i]\nend\nend"
    assert polyc.load_text(text).on("ref")(x=X).tolist() == [27, 1, 6, 0, 0, 0]


@pytest.mark.parametrize(
    "call", ['split_iname("while_1", 4)', 'tag_inames("while_1:unr")', 'tag_inames("while_1:l.0")']
)
def test_a_schedule_cannot_give_an_endless_loop_an_end(call):
    text = STEPS.replace("LOOP", "while") + f"schedule s for steps\n{call}\nend\n"
    with pytest.raises(polyc.Error, match=r"cannot tell when|race|thread"):
        polyc.load_text(text).compile()
