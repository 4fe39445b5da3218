//! Answers a word from a framework or from CUDA with the one that a case uses.

const STEPS: &[(&[&str], &str)] = &[
    (
        &["empty_cache", "free_all_blocks", "clear_caches", "flush", "cudamempooltrimto"],
        "the step that empties caches is `trim`",
    ),
    (
        &["synchronize", "block_until_ready", "cudadevicesynchronize", "cudastreamsynchronize"],
        "the step that waits for the GPU is `sync`",
    ),
    (&["del", "delete", "drop", "release", "cudafree", "cudafreehost"], "the step is `free`, as in `free: a`"),
    (&["gc", "collect"], "no step is needed, since `free` lets go at once; `trim` then empties the caches"),
    (
        &["sleep", "pause", "delay"],
        "to wait for memory, write `expect: {device: 0, within: 2s}`; `launch: {kernel: spin, for: 2s}` keeps the GPU busy",
    ),
    (
        &["empty", "zeros", "ones", "randn", "tensor", "malloc", "cudamalloc", "allocate", "device_array"],
        "the step is `alloc`, as in `alloc: {name: a, size: 64 MiB}`",
    ),
    (&["pin_memory", "cudamallochost", "cudahostalloc"], "write `alloc: {name: a, size: 64 MiB, kind: pinned}`"),
    (&["fill", "fill_", "memset", "cudamemset"], "the step that writes to a buffer is `touch`"),
    (
        &["to", "cuda", "asarray", "to_device", "device_put"],
        "the step is `upload`, as in `upload: {name: a, size: 64 MiB}`",
    ),
    (&["cpu", "get", "asnumpy", "copy_to_host", "device_get"], "the step is `download`, as in `download: a`"),
    (&["graph", "cudagraph"], "the step that makes a graph of other steps is `capture`"),
    (&["replay"], "write `launch: {graph: g}`"),
    (&["matmul", "fft"], "write `launch: matmul` or `launch: fft`"),
    (&["loop", "for", "while"], "the step is `repeat`, with `times` or `for`"),
    (&["assert", "check", "memory_allocated", "memory_reserved"], "the step that asserts on the meters is `expect`"),
];

/// The keys, the mappings that they are written in, and the answer.
const KEYS: &[(&[&str], &[&str], &str)] = &[
    (&["pinned", "pin_memory", "pin"], &["alloc"], "write `kind: pinned`"),
    (&["managed", "unified"], &["alloc"], "write `kind: managed`"),
    (
        &["bytes", "nbytes", "shape", "dtype", "numel"],
        &["alloc", "upload"],
        "give the bytes as `size`, as in `size: 4*1024*1024`",
    ),
    (&["non_blocking", "async"], &["upload", "download"], "write `blocking: false`"),
    (&["allocated", "memory_allocated", "used_bytes", "bytes_in_use"], &["expect", "ends"], "the meter is `used`"),
    (&["cached", "memory_reserved", "total_bytes"], &["expect", "ends"], "the meter is `reserved`"),
    (&["max_memory_allocated", "max_memory_reserved", "max"], &["expect"], "the meter is `peak`"),
    (&["pinned"], &["expect", "ends"], "the meter of pinned memory is `host`"),
    (&["peak", "rss", "system"], &["ends"], "this meter goes in an `expect` step, which can be the last one"),
    (
        &["tolerance", "threshold", "atol", "slack"],
        &["case", "ends"],
        "`ends` says what may stay held, as in `ends: {device: at most 2 MiB}`",
    ),
    (
        &["tolerance", "atol", "slack"],
        &["expect"],
        "write a range, as in `device: 64 MiB to 66 MiB`; `ends` says what may stay at the end",
    ),
    (&["allocator", "framework", "backend"], &["case"], "write `allocators: [torch]`"),
    (&["iterations", "repeat"], &["case"], "`rounds` runs all the steps again"),
    (&["parametrize", "params", "parameters"], &["case"], "write `matrix: {size: [1 MiB, 64 MiB]}`, and use `$size`"),
    (&["parallel", "concurrent"], &["threads"], "write `at_once: true`"),
];

/// `torch.cuda.empty_cache()` comes to `empty_cache`, and `del a` to `del`.
fn bare(word: &str) -> String {
    let called = word.split(['(', ' ']).next().unwrap_or_default();
    called.rsplit('.').next().unwrap_or_default().replace('-', "_")
}

pub fn for_step(word: &str) -> Option<&'static str> {
    let word = bare(word);
    STEPS.iter().find(|(words, _)| words.contains(&word.as_str())).map(|(_, help)| *help)
}

/// `owner` is the step that has the key, or `case`.
pub fn for_key(key: &str, owner: &str) -> Option<&'static str> {
    let key = bare(key);
    KEYS.iter()
        .find(|(keys, owners, _)| keys.contains(&key.as_str()) && owners.contains(&owner))
        .map(|(.., help)| *help)
}
