"""A kernel that calls the CPython API borrows references, so it must hold the GIL."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

from numba import types
from numba.core.dispatcher import Dispatcher

import driftline
from driftline.data.dict_reader import DictEncoder


def list_kernels():
    """Return the compiled functions that Python can call, by qualified name."""
    root, kernels = Path(driftline.__file__).parent, {}
    for path in root.rglob("*.py"):
        if "from driftline.kernels import" in path.read_text():
            module = importlib.import_module(".".join(path.relative_to(root.parent).with_suffix("").parts))
            classes = [value for value in vars(module).values() if isinstance(value, type)]
            for value in [value for namespace in (module, *classes) for value in vars(namespace).values()]:
                if isinstance(value, Dispatcher) and not value.targetoptions.get("no_cpython_wrapper"):
                    kernels[f"{value.py_func.__module__}.{value.py_func.__qualname__}"] = value
    return kernels


def has_external_call(value):
    """Return whether `value` is an external C function, or a compiled function that reaches one."""
    if not isinstance(value, Dispatcher):
        return isinstance(value, types.ExternalFunction)
    names, namespace = value.py_func.__code__.co_names, value.py_func.__globals__
    referenced = [namespace.get(name) for name in names]
    modules = [each for each in referenced if isinstance(each, ModuleType) and each.__name__.startswith("driftline")]
    attributes = [vars(module).get(name) for module in modules for name in names]
    return any(has_external_call(each) for each in referenced + attributes if each is not value)


def test_kernels_that_borrow_references_hold_the_gil():
    borrowers = {name: kernel for name, kernel in list_kernels().items() if has_external_call(kernel)}
    assert "driftline.data.dict_reader.read_dict" in borrowers
    for learner in ("tree.training.learn_row", "efdt._learn_row", "adaptive._learn_row"):
        assert f"driftline.learners.tree.training.driftline.learners.{learner}.run_single_row" in borrowers
    assert "driftline.learners.forest._run_single_row" in borrowers
    assert [name for name, kernel in borrowers.items() if kernel.targetoptions["nogil"]] == []


def test_one_dict_is_not_read_by_a_kernel_without_a_gil(monkeypatch):
    monkeypatch.setattr(sys, "_is_gil_enabled", lambda: False)
    model = driftline.HoeffdingTree()
    for _ in range(3):
        model.learn_one({"size": 1.0}, "small")
    assert model.predict_one({"size": 1.0}) == "small"
    assert DictEncoder(model.schema).descriptor_address == 0


def test_each_learner_has_its_own_cache_entries():
    learners = driftline.HoeffdingTree, driftline.EFDT, driftline.AdaptiveTree
    kernels = [kernel for learner in learners for kernel in (learner._kernel, learner._row_kernel)]
    assert len({kernel.py_func.__qualname__ for kernel in kernels}) == len(kernels)
