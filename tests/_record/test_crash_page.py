"""The page `chainer_tb/crash`."""

import contextlib
import html

import chainer_tb
from chainer_tb import SummaryWriter, Writer

import pytest

from tests.support.children import python
from tests.support.events import scalars, values
from tests.support.training import train

PAGE = "chainer_tb/crash"


def pages(folder):
    texts = ((step, value.tensor.string_val[0].decode()) for step, value in values(folder, PAGE))
    return [(step, html.unescape(text)[len("<pre><code>") :]) for step, text in texts]


def loop(out, steps, error=None, kind=Writer):
    with contextlib.suppress(KeyError), kind(out) as writer:
        for step in steps:
            values = {"loss": step}
            writer.write(values, step) if kind is Writer else writer.add_scalar("loss", step, step)
        if error:
            raise KeyError(error)


def test_the_users_innermost_line_comes_before_chainers_frames(out):
    def wrong_shape(net, x, y):
        net.l2(x[:, :1])

    with pytest.raises(Exception, match="Invalid operation"):
        train(out, 2, hook=wrong_shape)
    ((_, page),) = pages(out / "tb")
    place, source, error = page.splitlines()[:3]
    assert place.startswith(f"Your code: {__file__}, line ") and place.endswith("in wrong_shape")
    assert source.strip() == "net.l2(x[:, :1])" and error.startswith("InvalidType")
    assert "type_check.py" in page.partition("Traceback (most recent call last)")[2]


@pytest.mark.parametrize("kind", [Writer, SummaryWriter])
@pytest.mark.parametrize("resumed_at", [3, 4])
def test_a_loop_has_its_traceback_until_it_trains_again(out, kind, resumed_at):
    loop(out, [1, 2, 3], "first", kind)
    ((step, page),) = pages(out)
    assert step == 3 and "raise KeyError(error)" in page and "KeyError: 'first'" in page
    with Writer(out) as writer:
        writer.write({"test/accuracy": 1}, 3)
    assert pages(out) == [(step, page)]
    loop(out, range(resumed_at, 6), "second", kind)
    assert [(step, "'second'" in page) for step, page in pages(out)] == [(5, True)]
    loop(out, [6], kind=kind)
    assert pages(out) == [] and [step for step, _ in scalars(out)["loss"]] == [1, 2, 3, 4, 5, 6]


def test_of_two_failures_before_the_first_write_the_last_is_shown(out):
    loop(out, [], "first")
    loop(out, [], "second")
    assert [(step, "'second'" in page) for step, page in pages(out)] == [(0, True)]
    assert chainer_tb.compare(out)["detail"].tolist() == ["KeyError: 'second'"]
    loop(out, [1, 2])
    assert pages(out) == [] and chainer_tb.compare(out)["status"].tolist() == ["finished"]


@pytest.mark.parametrize(
    "code",
    [
        "w = Writer(out); w.write({'loss': 1}, 1); w.write({'loss': 1}, 3)",
        "for n in 1, 2, 3:\n    with Writer(out) as w: w.write({'loss': 1}, n)",
    ],
    ids=["left open", "between epochs"],
)
def test_an_uncaught_exception_gets_its_page(out, code):
    script = out.with_name("script.py")
    script.write_text(f"from chainer_tb import Writer\nout = {str(out)!r}\n{code}\n1 / 0\n")
    python(script, check=False)
    ((step, page),) = pages(out)
    assert step == 3 and page.splitlines()[1:3] == [
        "    1 / 0",
        "ZeroDivisionError: division by zero",
    ]
