"""The fixture, the marker and `--memback`."""

import pytest

SUITE = """
import pytest, unittest
from gpu import Buffer
kept, runs = [], []

@pytest.fixture(scope="module")
def model():
    print("loading")
    yield Buffer(1 << 20)
    open("unloaded", "a").write("once")

@pytest.fixture
def batch():
    return []

def test_clean(model, batch, tmp_path):
    (tmp_path / "out").mkdir()
    assert not batch
    batch.append(Buffer())

def test_leaks(model):
    print("a line")
    kept.append(Buffer())

def test_on_the_cpu():
    runs.append(1)

def test_that_ran_once():
    assert runs == [1]

class TestOldStyle(unittest.TestCase):
    def setUp(self):
        self.buffer = Buffer()
    def test_it(self):
        assert self.buffer
"""


@pytest.mark.parametrize("options", [[], ["-n", "2", "--dist", "loadfile"]])
def test_an_existing_suite_is_checked_as_it_is(project, options):
    out = project.pytest(SUITE, "--memback", *options, exits=1)
    assert "1 failed, 4 passed" in out
    assert "1 leak, 2 pass, 2 used no GPU" in out
    assert "--> test_a.py:22" in out
    assert "held by test_a.kept, a list of" in out
    assert out.count("a line\n") == 1
    assert (project.folder / "unloaded").read_text() == "once"


def test_each_round_is_as_the_first(project):
    project.write(
        "test_docs.py",
        """
        from gpu import Buffer
        def make():
            '''
            >>> bool(make())
            True
            '''
            return Buffer()
        """,
    )
    out = project.pytest(
        """
        import gc, time, warnings, weakref, pytest
        from gpu import Buffer
        class TestWithState:
            def test_it(self):
                assert not hasattr(self, "buffer")
                self.buffer = Buffer()
        def test_warns():
            warnings.warn(UserWarning(Buffer()))
        def test_writes(tmp_path):
            (tmp_path / "checkpoint").write_text(str(Buffer()))
        @pytest.mark.timeout(1)
        def test_with_a_limit():
            Buffer(), time.sleep(0.03)
        class Node:
            def __init__(self): self.me = self
        nodes, tries = [Node()], []
        def test_of_the_collector():
            node = weakref.ref(nodes.pop())
            gc.collect()
            assert node() is None
        @pytest.mark.flaky(reruns=2)
        def test_flaky():
            tries.append(1)
            assert len(tries) > 2
        """,
        *["--memback", "--doctest-modules", "--basetemp=temporary", "test_a.py", "test_docs.py"],
    )
    assert "7 passed, 1 warning, 1 rerun" in out
    assert "1 not checked, since the first run did not pass, 5 pass, 1 used no GPU" in out
    assert len({path.resolve() for path in (project.folder / "temporary").glob("*/checkpoint")}) == 1


def test_other_plugins_can_look_at_a_tests_fixtures(project):
    project.write("conftest.py", "def pytest_runtest_makereport(item): item.funcargs.get('benchmark')")
    assert "1 failed, 4 passed" in project.pytest(SUITE, "--memback", exits=1)


def test_a_run_that_does_not_use_it_loads_nothing(project):
    out = project.pytest("""
        import os, sys
        def test_it():
            assert [name for name in sys.modules if "memback" in name] == ["memback", "memback._plugin"]
            assert "hook.so" not in open("/proc/self/maps").read()
            assert not open(f"/proc/self/task/{os.getpid()}/children").read()
        """)
    assert "= memback =" not in out


@pytest.mark.parametrize("options", [[], ["--memback"], ["-n", "3"]])
def test_the_fixture_and_the_marker(project, options):
    out = project.pytest(
        """
        import memback as package, pytest
        from gpu import Buffer
        kept = []
        def test_fixture(memback):
            memback(Buffer)
            with pytest.raises(memback.CheckError):
                memback.assert_no_leak(lambda: kept.append(Buffer()))
        def test_module():
            package.assert_no_leak(Buffer)
        @pytest.mark.memback(peak="1 MiB")
        def test_within_its_budget():
            Buffer(1 << 20)
        @pytest.mark.memback(peak="1 MiB")
        def test_over_its_budget():
            Buffer(2 << 20)
        @pytest.mark.memback
        @pytest.mark.xfail(strict=True)
        def test_a_known_leak():
            kept.append(Buffer())
        @pytest.mark.memback(skip=True)
        def test_left_out():
            kept.append(Buffer())
        """,
        "--strict-markers",
        *options,
        exits=1,
    )
    assert "1 failed, 4 passed, 1 xfailed" in out
    assert "fail: the peak is 2 MiB, which is 1 MiB over the budget of 1 MiB" in out


@pytest.mark.parametrize(
    ("marker", "body", "words"),
    [
        ("", "pass", "was not seen to allocate"),
        ("", "assert Buffer() is None", "AssertionError"),
        ("", "runs.append(Buffer()); assert len(runs) < 3", "the test stopped in its run 3"),
        ("(peek='1 GiB')", "Buffer()", "the marker takes only the keywords peak"),
        ("(peak='a lot')", "Buffer()", "memback: peak: "),
    ],
)
def test_a_marked_test_with_no_answer_fails(project, marker, body, words):
    test = f"import pytest\nfrom gpu import Buffer\nruns = []\n@pytest.mark.memback{marker}\ndef test_it(): {body}"
    out = project.pytest(test, exits=1)
    assert words in out
    assert "1 failed" in out


def test_a_fixture_that_fails_at_its_end_is_reported(project):
    fixture = "@pytest.fixture(scope='module')\ndef broken(): yield; raise OSError('at the end')"
    out = project.pytest(f"import pytest, gpu\n{fixture}\ndef test_it(broken): gpu.Buffer()", "--memback", exits=1)
    assert "1 passed, 1 error" in out


NEEDS_A_GPU = """
import memback as package, pytest
def test_fixture(memback): pass
def test_module(): package.assert_no_leak(list)
@pytest.mark.memback
def test_marked(): pass
def test_plain(): pass
"""


def test_with_no_gpu_each_check_is_skipped_visibly(project_with_no_gpu):
    out = project_with_no_gpu.pytest(NEEDS_A_GPU, "--memback")
    assert "1 passed, 3 skipped" in out
    assert "memback has no GPU" in out
    assert "not checked, since there is no GPU" in out


@pytest.mark.parametrize(("options", "counts"), [([], "1 failed, 1 passed, 2 errors"), (["--memback"], "4 errors")])
def test_an_option_makes_no_gpu_an_error(project_with_no_gpu, options, counts):
    out = project_with_no_gpu.pytest(NEEDS_A_GPU, "--memback-require-gpu", *options, exits=1)
    assert counts in out
    assert "a GPU is required" in out


def test_a_fixture_is_named_as_the_holder(project):
    source = """
        import types, pytest
        from gpu import Buffer
        @pytest.fixture(scope="module")
        def server():
            return types.SimpleNamespace(sessions=[])
        @pytest.mark.memback
        def test_it(server):
            server.sessions.append(Buffer())
        """
    assert "held by server.sessions, a list of" in project.pytest(source, exits=1)
