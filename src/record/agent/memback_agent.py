"""Tells memback's hook of the buffers that CuPy and JAX cut from their caches.

It does nothing until the program imports one of them, and nothing that goes wrong here reaches the program.
"""

from __future__ import annotations

import _thread
import atexit
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# The codes of `Layer` in wire.rs.
CUPY, JAX = 2, 3
FRAMEWORKS = ("torch", "cupy", "jax", "numba")
# JAX is asked for its arrays at most this often, and for at most this share of the time.
SHORTEST_PAUSE = 0.01
SHARE_OF_TIME = 0.05
MOST_STACKS = 10_000


class Hook:
    def __init__(self, path: str, must_see_all: bool = False) -> None:
        from ctypes import PyDLL, c_char_p, c_size_t, c_uint8, c_uint64

        self.must_see_all = must_see_all
        library = PyDLL(path)
        self.allocated, self.freed = library.memback_allocated, library.memback_freed
        self.allocated.argtypes = [c_uint8, c_uint64, c_uint64, c_char_p, c_size_t]
        self.allocated.restype = c_uint64
        self.freed.argtypes = [c_uint8, c_uint64, c_uint64]
        self.exiting, self.note = library.memback_exiting, library.memback_note

    def cannot_follow(self, framework: str, error: Exception) -> None:
        text = f"{framework}'s own buffers cannot be followed, so only its cache is seen: {error!r}"
        self.note(text.encode(), self.must_see_all)


class Buffer:
    """Lives as long as one of a framework's buffers."""

    __slots__ = ("address", "born", "freed", "layer")

    def __init__(self, hook: Hook, layer: int, address: int, size: int, stack: bytes = b"") -> None:
        self.freed, self.layer, self.address = hook.freed, layer, address
        self.born = hook.allocated(layer, address, size, stack, len(stack))

    def __del__(self) -> None:
        self.freed(self.layer, self.address, self.born)


class CupyAllocator:
    """Stands before the allocator that CuPy would call."""

    def __init__(self, hook: Hook, allocator: Callable[[int], Any]) -> None:
        self.hook, self.allocator = hook, allocator

    def __call__(self, size: int) -> Any:
        pointer = self.allocator(size)
        memory = pointer.mem
        # Any other memory is a call to the driver, which the hook has seen.
        if type(memory).__name__ == "PooledMemory" and hasattr(memory, "__dict__"):
            memory.memback_buffer = Buffer(self.hook, CUPY, memory.ptr, memory.size)
        return pointer

    def __getattr__(self, name: str) -> Any:
        return getattr(self.allocator, name)


def follow_cupy(hook: Hook, cupy: Any) -> None:
    set_allocator, get_allocator = cupy.cuda.set_allocator, cupy.cuda.get_allocator

    def set_followed(allocator: Any = None) -> None:
        set_allocator(allocator)
        set_allocator(CupyAllocator(hook, get_unfollowed()))

    def get_unfollowed() -> Any:
        allocator = get_allocator()
        return allocator.allocator if isinstance(allocator, CupyAllocator) else allocator

    set_allocator(CupyAllocator(hook, get_allocator()))
    for module in (cupy.cuda, cupy.cuda.memory):
        module.set_allocator, module.get_allocator = set_followed, get_unfollowed


class JaxArrays:
    """JAX tells nobody of a new array, so it is asked for those that are live."""

    def __init__(self, hook: Hook, jax: Any) -> None:
        self.hook, self.jax = hook, jax
        # By the array's id: a weak reference to it, and its buffer unless that is not on a GPU.
        self.known: dict[int, tuple[Callable[[], Any], Buffer | None]] = {}
        # The text of each traceback. Making one costs far more than all else that is done for an array.
        self.stacks: dict[Any, bytes] = {}
        self.asking = _thread.allocate_lock()

    def keep_asking(self) -> None:
        # Exit handlers run in reverse order, so the thread is stopped before JAX shuts down.
        atexit.register(self.stop)
        _thread.start_new_thread(self.run, ())

    def run(self) -> None:
        try:
            while True:
                with self.asking:
                    start = time.thread_time()
                    self.ask()
                    taken = time.thread_time() - start
                time.sleep(max(SHORTEST_PAUSE, min(taken / SHARE_OF_TIME, 1)))
        except Exception as error:
            self.hook.cannot_follow("JAX", error)

    def stop(self) -> None:
        """Asks once more, since a fast program can do much between two turns."""
        try:
            if self.asking.acquire(timeout=5):
                self.ask()
        except Exception as error:
            self.hook.cannot_follow("JAX", error)

    def ask(self) -> None:
        import weakref

        # Asking JAX itself would make it start a backend before the program has chosen one.
        backend = sys.modules["jax._src.xla_bridge"]._backends.get("cuda")
        live = {id(array): array for array in backend.live_arrays()} if backend else {}
        self.known = {key: known for key, known in self.known.items() if key in live and known[0]() is live[key]}
        for key, array in live.items():
            if key not in self.known:
                self.known[key] = weakref.ref(array), self.buffer_of(key, array)

    def buffer_of(self, key: int, array: Any) -> Buffer | None:
        try:
            traceback, size = array.traceback, array.nbytes
        except RuntimeError:
            # It has been deleted or donated since it was listed.
            return None
        return Buffer(self.hook, JAX, key, size, self.text_of(traceback))

    def text_of(self, traceback: Any) -> bytes:
        if traceback not in self.stacks:
            if len(self.stacks) >= MOST_STACKS:
                self.stacks.clear()
            frames = traceback.frames if traceback else []
            text = "".join(f"p\t{frame.line_num}\t{frame.function_name}\t{frame.file_name}\0" for frame in frames)
            self.stacks[traceback] = text.encode(errors="replace") or b"\0"
        return self.stacks[traceback]


def follow_jax(hook: Hook, jax: Any) -> None:
    JaxArrays(hook, jax).keep_asking()


class Finder:
    """Finds no module itself. It only has a framework followed once that has been imported."""

    def __init__(self, load_hook: Callable[[], Hook], waiting: dict[str, Callable[[Hook, Any], object]]) -> None:
        self.load_hook, self.waiting = load_hook, waiting

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.waiting:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and hasattr(spec.loader, "exec_module") and not isinstance(spec.loader, type):
            self.follow_after(spec.loader, name)
        return spec

    def follow_after(self, loader: Any, name: str) -> None:
        execute = loader.exec_module

        def execute_and_follow(module: Any) -> None:
            execute(module)
            if module.__name__ == name and name in self.waiting:
                self.follow(name, module)

        loader.exec_module = execute_and_follow

    def follow(self, name: str, module: Any) -> None:
        follow = self.waiting.pop(name)
        hook = None
        try:
            hook = self.load_hook()
            follow(hook, module)
        except Exception as error:
            if hook:
                hook.cannot_follow(name, error)

    def at_exit(self) -> None:
        if any(name in sys.modules for name in FRAMEWORKS):
            try:
                self.load_hook().exiting()
            except Exception:
                pass


def start(hook_path: str) -> None:
    finder = Finder(lambda: Hook(hook_path), {"cupy": follow_cupy, "jax": follow_jax})
    sys.meta_path.insert(0, finder)
    atexit.register(finder.at_exit)
