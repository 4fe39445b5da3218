"""`memback.assert_no_leak` in a plain program."""

import sys
from pathlib import Path

import pytest

START = "import functools, gc, itertools, memback, types\nfrom gpu import Buffer\nkept, count = [], itertools.count()\n"


def test_512_bytes_a_round_are_named_with_their_line_and_their_holder(project):
    out = project.script(
        """
        import memback, types
        from gpu import Buffer
        def step(state):
            state.losses.append(Buffer())
        try:
            memback.assert_no_leak(step, setup=lambda: types.SimpleNamespace(losses=[]))
        except memback.CheckError as error:
            site, rounds = error.report["sites"][0], error.report["rounds"]
            assert (site["line"], site["growth"], site["bytes"]) == (4, 512, 512 * rounds), site
            assert site["held_by"] == f"state.losses, a list of {rounds}", site
            raise
        """,
        exits=1,
    )
    assert "memback.CheckError: error: GPU memory grows by 512 B a round" in out
    assert "--> a.py:4" in out


@pytest.mark.parametrize(
    "function",
    [
        "Buffer",
        "lambda: kept or kept.append(Buffer())",
        "lambda tile=functools.lru_cache(128)(lambda key: Buffer()): tile(next(count))",
        "lambda: (kept.append(Buffer()), next(count) % 50 or kept.clear())",
        "lambda: kept.__setitem__(slice(None), [Buffer(512 * (1 + next(count) * 7919 % 101))])",
        "lambda memo={}, keys=__import__('random').Random(1): memo.setdefault(keys.randrange(100), Buffer())",
        # Each round replaces a buffer from before the check.
        "lambda ring=[Buffer() for _ in range(500)]: ring.__setitem__(next(count) % 500, Buffer())",
    ],
)
def test_what_only_looks_like_a_leak_passes(project, function):
    assert "nothing lost in" in project.script(f"{START}print(memback.assert_no_leak({function})['reason'])")


@pytest.mark.parametrize(
    "function",
    [
        "lambda: next(count) % 50 == 49 and kept.append(Buffer()) or Buffer()",
        "lambda: kept.__setitem__(slice(None), [Buffer(512 * (1 + next(count)))])",
        "lambda inputs=[Buffer() for _ in range(400)]: (inputs and inputs.pop(), kept.append(Buffer()))",
        "lambda wave=[]: (wave.append(Buffer()), next(count) % 40 or (kept.append(wave[0]), wave.clear()))",
    ],
)
def test_a_leak_that_is_rare_or_hidden_is_caught(project, function):
    assert "leak: memory grows at a.py:4" in project.script(f"{START}memback.assert_no_leak({function})", exits=1)


@pytest.mark.parametrize(
    ("before", "step", "holder"),
    [
        ("", "kept.append(Buffer())", "held by kept, a list of"),
        ("memo = {'a': {}}", "memo['a'][next(count)] = Buffer()", "held by memo['a'], a dict of"),
        ("class Log:\n  rows = []", "Log.rows.append((1, Buffer()))", "held by Log.rows, a list of"),
        ("class S:\n  __slots__ = ['x']\ns = S(); s.x = set()", "s.x.add(Buffer())", "held by s.x, a set of"),
        ("def make(b): return lambda: b", "kept.append(make(Buffer()))", "held by kept, a list of"),
        (
            "def make(seen=[]): return seen.append\nadd = make(); del make",
            "add(Buffer())",
            "held by add.__self__, a list",
        ),
        (
            "s = types.SimpleNamespace(last=None)",
            "b = Buffer(); b.before, s.last = s.last, b",
            "held by s.last,",
        ),
        ("more = []", "kept.extend([Buffer()]); more.extend([Buffer()])", "; and by "),
        (
            "import threading\ndef wait(b): threading.Event().wait()",
            "threading.Thread(target=wait, args=[Buffer()], daemon=True).start()",
            "held by wait (a.py): b, in each of",
        ),
        ("gc.disable()\nclass M: pass", "m = M(); m.me, m.b = m, Buffer()", "cycles through M objects"),
        ("gc.disable()", "b = Buffer(); b.me = b", "cycles through Buffer objects, not yet collected"),
    ],
)
def test_the_holder_is_what_the_user_would_drop(project, before, step, holder):
    assert holder in project.script(f"{START}{before}\ndef step(): {step}\nmemback.assert_no_leak(step)", exits=1)


def test_a_helpers_growing_buffer_does_not_hide_among_its_others(project):
    out = project.script(
        """
        import itertools, memback, random
        from gpu import Buffer
        sizes, state = itertools.count(1), {}
        def to_gpu(size): return Buffer(size)
        def step():
            state["batch"] = to_gpu(random.randrange(1, 8 << 20))
            state["history"] = to_gpu(512 * next(sizes))
        memback.assert_no_leak(step)
        """,
        exits=1,
    )
    assert "grows by 512 B a round" in out
    assert "called from step (a.py:7)" in out


def test_the_tasks_that_an_async_function_leaves_live_on(project):
    program = """
        import asyncio, memback
        from gpu import Buffer
        tasks = []
        async def wait(buffer): await asyncio.Event().wait()
        async def handle():
            tasks.append(asyncio.create_task(wait(Buffer())))
            await asyncio.sleep(0)
        memback.assert_no_leak(handle)
        """
    assert "held by tasks, a list of" in project.script(program, exits=1)


def test_too_few_rounds_are_no_pass(project):
    program = f"{START}import time\nmemback.assert_no_leak(lambda: (Buffer(), time.sleep(0.1)), timeout=0.3)"
    assert "were too few to rule out growth; a longer timeout" in project.script(program, exits=1)


def test_memory_that_nothing_in_python_holds_has_no_holder(project):
    step = "def step(): b = Buffer(); b.address = 0"
    assert "held by" not in project.script(f"{START}{step}\nmemback.assert_no_leak(step)", exits=1)


def test_cycles_that_the_collector_frees_pass_with_a_note(project):
    out = project.script(f"{START}def step(): b = Buffer(); b.me = b\nprint(memback.assert_no_leak(step)['notes'])")
    assert "only through Python's cycle collector" in out


@pytest.mark.parametrize("when", ["before", "during"])
@pytest.mark.parametrize(
    ("load", "make"),
    [
        ("import ctypes; open('site-packages/torch.py', 'w').write(TORCH); import torch", "torch.empty()"),
        ("import cupy", "cupy.empty()"),
        ("import jax", "(Buffer(), jax.Array())"),
    ],
)
def test_a_frameworks_small_buffer_is_seen_whenever_it_was_imported(project, load, make, when):
    torch = "import ctypes; c10 = ctypes.CDLL('libc10_cuda.so'); empty = lambda: c10.tensor(1)"
    first = "step()" if when == "before" else ""
    step = f"def step():\n  {load}\n  kept.append({make})"
    out = project.script(f"{START}TORCH = {torch!r}\n{step}\n{first}\nmemback.assert_no_leak(step)", exits=1)
    assert "grows by 512 B a round" in out
    assert "--> a.py:7" in out


def test_a_framework_that_cannot_be_followed_never_passes(project):
    project.write("site-packages/cupy/__init__.py", "")
    out = project.script(f"{START}import cupy\nmemback.assert_no_leak(Buffer)", exits=1)
    assert "inconclusive: no growth was seen, but cupy's own buffers cannot be followed" in out


def test_a_function_that_uses_no_gpu_never_passes(project):
    assert "was not seen to allocate" in project.script(f"{START}memback.assert_no_leak(list)", exits=1)


def test_the_peak_is_held_to_its_budget(project):
    program = f"{START}step = lambda: [Buffer(1 << 20) for _ in range(3)]\nmemback.assert_no_leak(step, peak='3 MiB')\n"
    out = project.script(program + "memback.assert_no_leak(step, peak=3 * 2**20 - 1)", exits=1)
    assert "fail: the peak is 3 MiB, which is 1 B over the budget" in out


def test_rounds_reach_a_leak_that_starts_late(project):
    program = f"{START}step = lambda: kept.append(Buffer()) if next(count) > 900 else Buffer()\n"
    project.script(program + "memback.assert_no_leak(step)")
    project.script(program + "memback.assert_no_leak(step, rounds=1000)", exits=1)


def test_errors_pass_through_and_the_next_check_works(project):
    project.script(
        """
        import memback, os, pytest, signal
        from gpu import Buffer
        from memback._judge import Judge
        with pytest.raises(KeyError):
            memback.assert_no_leak(lambda: {}[Buffer()])
        with pytest.raises(ValueError, match="peak: "):
            memback.assert_no_leak(Buffer, peak="plenty")
        with pytest.raises(TypeError, match="leave out the call's brackets"):
            memback.assert_no_leak(Buffer())
        with pytest.raises(memback.CheckError, match="its program has ended"):
            memback.assert_no_leak(lambda: os.kill(Judge.current.process.pid, signal.SIGKILL))
        kept = []
        with pytest.raises(memback.CheckError, match="grows by 512 B a round"):
            memback.assert_no_leak(lambda: kept.append(Buffer()))
        def interrupt(*arguments): raise KeyboardInterrupt
        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Judge.current.attached, "find_holders", interrupt)
            memback.assert_no_leak(lambda: kept.append(Buffer()))
        memback.assert_no_leak(Buffer)
        """
    )


def test_no_gpu_is_an_error_that_test_runners_take_for_a_skip(project_with_no_gpu):
    program = """
        import memback, unittest
        assert issubclass(memback.NoGpuError, unittest.SkipTest)
        memback.assert_no_leak(list)
        """
    assert "memback.NoGpuError: memback has no GPU" in project_with_no_gpu.script(program, exits=1)


def test_the_wheel_has_the_program_and_its_types(project):
    project.write("code.py", "from gpu import Buffer")
    assert "pass: nothing lost" in project.run(Path(sys.executable).with_name("memback"), "call", "code.py:Buffer")
    project.script("import memback, pathlib\nassert pathlib.Path(memback.__file__).with_name('py.typed').exists()")


@pytest.mark.parametrize(("buffer", "blamed"), [("kept.append(Buffer())", "Buffer"), ("Buffer()", "cuEventCreate")])
def test_events_are_blamed_unless_they_come_with_lost_buffers(project, buffer, blamed):
    step = f"import ctypes, gpu\ndef step():\n  {buffer}\n  gpu.cuda.cuEventCreate(ctypes.byref(ctypes.c_void_p()), 0)"
    out = project.script(f"{START}{step}\nmemback.assert_no_leak(step)", exits=1)
    [shown] = [line for line in out.splitlines() if line.split("|")[0].strip().isdigit()]
    assert blamed in shown
    assert ("with that come" in out) == (blamed == "Buffer")
