"""The short form of `python -m benchmarks.endurance`."""

import numpy as np
from llvmlite import binding as llvm

from benchmarks.endurance import SLACK, readings
from lineo.engine.fusion.loop import Loop


def test_open_files_and_threads_do_not_pile_up(tmp_path):
    """The second part has over ten rounds, so one leak in each would pass the slack."""
    (_, warm), (_, later) = readings(tmp_path, 800, parts=2, users=1)
    assert later.files <= warm.files + SLACK
    assert later.threads <= warm.threads + SLACK


def test_compiling_a_loop_frees_its_passes(monkeypatch):
    freed, dispose = [], llvm.NewPassManager._dispose
    monkeypatch.setattr(llvm.NewPassManager, "_dispose", lambda passes: freed.append(dispose(passes)))
    values = np.ones(64, np.float32)
    assert Loop(lambda x: x * np.float32(7919) - x, [values.dtype])(values)[0] == 7918
    assert len(freed) == 1
