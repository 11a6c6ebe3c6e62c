import ctypes
import io
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tune.envs.output_capture import suppress_output


def test_suppression_is_scoped(capfd):
    libc = ctypes.CDLL(None)
    libc.printf(b"before ")
    with pytest.raises(KeyError), suppress_output():
        with suppress_output():
            libc.printf(b"from C")
        os.write(2, b"inside")
        raise KeyError
    os.write(1, b"after")
    os.write(2, b"error")
    assert capfd.readouterr() == ("before after", "error")


@pytest.mark.parametrize("stream", [io.StringIO(), None], ids=["notebook", "no console"])
def test_streams_without_descriptor(capfd, monkeypatch, stream):
    monkeypatch.setattr(sys, "stdout", stream)
    with suppress_output():
        os.write(1, b"inside")
        assert sys.stdout is stream
    assert capfd.readouterr().out == ""


def test_thread_safety(capfd):
    def write(_):
        with suppress_output():
            os.write(1, b"inside")

    descriptors = len(os.listdir("/dev/fd"))  # noqa: PTH208
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(200)))
    os.write(1, b"after")
    assert (capfd.readouterr().out, len(os.listdir("/dev/fd"))) == ("after", descriptors)  # noqa: PTH208
