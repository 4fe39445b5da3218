//! The hook beside other C libraries, and beside libraries that come and go.

use super::*;

const LEAK: &str = "for (int i = 0; i < 40; i++) { CUdeviceptr it;\ncuMemAlloc(&it, MIB); work(); }";

#[test]
fn the_hook_asks_for_no_version_of_the_c_library() {
    let ran = Folder::standin().run("watch -- sh -c 'objdump -T \"$LD_PRELOAD\"'").says("cuMemAlloc_v2");
    assert!(!ran.out.contains("GLIBC_"), "{}", ran.out);
}

#[test]
#[ignore = "needs the glibc 2.28 that .ci/run installs"]
fn a_program_with_the_oldest_glibc_is_recorded() {
    let (folder, root) = (running(LEAK), repository("target/tools/glibc/x86_64-conda-linux-gnu/sysroot"));
    let old = format!("--sysroot={root} -B{root}/usr/lib64 -L{root}/lib64 -L{root}/usr/lib64 -pthread");
    cc(&folder, &format!("{old} -shared -fPIC -o lib/old.so {} -ldl", repository("harness/standin/cuda.c")));
    let loader = format!("-Wl,--dynamic-linker={root}/lib64/ld-2.28.so,--disable-new-dtags,-rpath={root}/lib64");
    cc(&folder, &format!("{old} {loader} -o a a.c lib/old.so"));
    blames(folder.run("watch --format json -- ./a"), "/a.c", 3);
}

#[test]
#[ignore = "needs musl-gcc"]
fn a_program_with_musl_runs_as_ever() {
    let folder = Folder::standin();
    folder.write(
        "a.c",
        "#include <dlfcn.h>\nint main() { ((int (*)(char *))dlsym(RTLD_DEFAULT, \"puts\"))(\"found\"); }",
    );
    Ran::of(folder.program("musl-gcc").args(["-o", "a", "a.c"])).exits(0);
    assert_eq!(prints_the_same(&folder, "./a"), "found\n");
}

/// `./a` calls each plugin in turn. Only line 2 of `second.c` leaks.
fn with_plugins(program: &str) -> Folder {
    let folder = in_c(&format!(
        "static void call(const char *name, int times) {{ void *plugin = dlopen(name, RTLD_NOW); \
         while (times--) {{ ((void (*)(void))dlsym(plugin, \"run\"))(); work(); }} dlclose(plugin); }} \
         static void program(void) {{ start(); {program} }}"
    ));
    for (name, freed) in [("first", "it"), ("second", "0")] {
        let run = format!("void run(void) {{ static CUdeviceptr it; cuMemAlloc(&it, 4096); cuMemFree({freed}); }}");
        folder.write(&format!("{name}.c"), format!("#include \"cuda.h\"\n{run}"));
        cc(&folder, &format!("-shared -fPIC -o {name}.so {name}.c -Llib -lcuda"));
    }
    folder
}

#[test]
fn a_library_is_not_taken_for_the_one_that_had_its_address() {
    let folder = with_plugins("for (int i = 0; i < 2; i++) call(i ? \"./second.so\" : \"./first.so\", 50);");
    blames(folder.run("watch --format json -- ./a"), "/second.c", 2);
}

#[test]
fn a_library_that_is_loaded_for_each_call_has_one_stack() {
    let folder = with_plugins("for (int i = 0; i < 40; i++) call(\"./second.so\", 1);");
    blames(folder.run("watch --format json -o run -- ./a"), "/second.c", 2);
    assert_eq!(folder.read("run").lines().filter(|line| line.contains("second.c")).count(), 1);
}

#[test]
fn python_code_is_not_taken_for_the_code_that_had_its_address() {
    let source = "for _ in range(40):\\n cuda.cuMemAlloc_v2(byref(it), size); work(); cuda.cuMemFree_v2(freed)";
    let folder = in_python(&format!(
        "it, size, compiled = c_uint64(), c_size_t(4096), compile('{source}', 'template', 'exec')\n\
         for name, freed in ('first.py', it), ('second.py', None): exec(compiled.replace(co_filename=name))"
    ));
    blames(folder.run("watch --format json -- python3 a.py"), "second.py", 2);
}
