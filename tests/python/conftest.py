import os
import re
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import tilefold as fold

settings.register_profile("seeded", database=None, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--backend", help="run the conformance tests on this back end, and no other tests")
    parser.addoption("--platform", help="for --backend: a name or a file")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    config.option.hypothesis_seed = os.environ.get("TILEFOLD_TEST_SEED", "0")


def pytest_collection_modifyitems(config, items):
    if config.getoption("backend"):
        items[:] = [item for item in items if item.get_closest_marker("conformance")]


def declared_refusal(backend: str, message: str) -> str | None:
    """The refusal in an error's message, if it is for a feature that the back end declares it lacks."""
    for wording in fold._core.missing_features(backend).values():
        pattern = ".*".join(map(re.escape, wording.split("{}")))
        if refusal := re.search(rf"\w+ does not support {pattern}", message):
            return refusal[0]
    return None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Skips a test that needs a feature which the back end declares it lacks. Any other refusal is a failure."""
    backend = item.config.getoption("backend")
    if not backend:
        return (yield)
    for mark in item.iter_markers("not_on"):
        if backend.startswith(mark.args):
            pytest.skip(mark.kwargs["reason"])
    try:
        with fold.options(backend=backend, platform=item.config.getoption("platform")):
            return (yield)
    except TypeError as error:
        if refusal := declared_refusal(backend, str(error)):
            pytest.skip(refusal)
        raise


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Keeps the tests out of the user's kernel cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEFOLD_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def other_group():
    """A group that this process may give its files, and that new ones do not get."""
    groups = {os.getegid() + 1} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    return min(groups) if groups else pytest.skip("this user is in only one group")


@pytest.fixture
def run_python():
    """Runs code in a new interpreter, with more environment variables. It has `np`, `fold` and `peak_kib`."""
    # `ru_maxrss` would not do: a process inherits it from its parent, which here may have held gigabytes.
    preamble = (
        "import pathlib, numpy as np, tilefold as fold; "
        "peak_kib = lambda: int(pathlib.Path('/proc/self/status').read_text().split('VmHWM:')[1].split()[0])\n"
    )

    def run(code, **variables):
        script = preamble + textwrap.dedent(code)
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        done = subprocess.run(
            [sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return done

    return run
