import gc
import os
import subprocess
import sys
from typing import NamedTuple

import pytest

from emlr_kit.core.compiler import by_class, inline, kernel

KERNELS = """
from emlr_kit.core.compiler import kernel
from parts import OFFSET, scaled

@kernel
def answer(x):
    return scaled(x) + OFFSET
"""
PARTS = """
from emlr_kit.core.compiler import inline

OFFSET = {offset}

@inline
def scaled(x):
    return {factor} * x
"""


def answer(folder, factor=2, offset=1, argument=10):
    """The kernel's result in a new process, and whether it came from the cache."""
    (folder / "kernels.py").write_text(KERNELS)
    os.utime(folder / "kernels.py", (0, 0))  # older numbas take a newer file for a changed one
    (folder / "parts.py").write_text(PARTS.format(factor=factor, offset=offset))
    program = f"from kernels import answer as f; print(f({argument}), len(f.stats.cache_hits))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-B", "-c", program]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).split()


def test_a_change_to_what_a_kernel_imports_compiles_it_again(tmp_path):
    assert answer(tmp_path) == ["21", "0"]
    assert answer(tmp_path) == ["21", "1"]
    assert answer(tmp_path, factor=3, offset=5) == ["35", "0"]


@pytest.mark.parametrize(("pattern", "length"), [("*.nbi", 0), ("*.nbc", 100)])
def test_a_cache_file_that_was_cut_short_is_compiled_again(tmp_path, pattern, length):
    answer(tmp_path)
    for file in tmp_path.rglob(pattern):
        file.write_bytes(file.read_bytes()[:length])
    assert answer(tmp_path) == ["21", "0"]
    assert answer(tmp_path) == ["21", "1"]


def test_code_that_was_cached_for_other_types_is_not_used(tmp_path):
    answer(tmp_path)
    answer(tmp_path, argument=0.5)
    for_whole, for_fraction = sorted(tmp_path.rglob("*.nbc"))
    for_whole.write_bytes(for_fraction.read_bytes())  # as when two processes take one name
    assert answer(tmp_path) == ["21", "0"]
    assert answer(tmp_path) == ["21", "1"]


@inline
def doubled(x):
    return 2 * x


@kernel
def sum_of_doubles(x):
    return doubled(1) + doubled(2) + doubled(x)


def test_a_kernel_that_only_kernels_call_gets_no_machine_code_of_its_own():
    assert sum_of_doubles.py_func(3) == 12  # Python can call it all the same
    before = len(doubled.signatures)
    assert sum_of_doubles(0.5) == 7
    assert len(doubled.signatures) == before == 1
    assert gc.isenabled()


class Square(NamedTuple):
    side: float


class Oblong(NamedTuple):
    width: float
    height: float


area = by_class(
    {
        Square: inline(lambda shape: shape.side**2),
        Oblong: inline(lambda shape: shape.width * shape.height),
    }
)


@kernel
def total_area(side):
    return area(Square(side)) + area(Oblong(side, 5.0))


def test_a_kernel_can_be_chosen_by_the_class_of_its_argument():
    assert total_area(3.0) == 24
