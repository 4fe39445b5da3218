//! The library that `memback watch` preloads into a program, and that a process loads itself to have a function
//! judged. It only writes down what happens, and memback interprets that.
//!
//! It must never change what the program does. So it prints nothing, keeps no file open, starts no thread, never
//! takes Python's lock, and falls silent when it cannot write. `src/build.rs` compiles it with no dependencies.

mod attach;
mod calls;
mod detour;
mod driver;
mod frameworks;
mod lookup;
mod native;
mod python;
mod recorder;
mod ring;
mod system;
mod wire;
mod x86;
