//! What the hook and memback both know: the layout of the shared ring, and of the records in it.
//!
//! Both come from one build, so this has no version. The stored format is in `entry.rs`.

use std::sync::atomic::AtomicU64;

/// The variable that names the folder in which each process makes its ring.
pub const FOLDER_VARIABLE: &str = "MEMBACK_RECORD_TO";
pub const SLOTS: u64 = 1 << 16;
pub const SLOT_BYTES: usize = size_of::<Record>();
/// The header has a page to itself.
pub const HEADER_BYTES: usize = 4096;
pub const RING_BYTES: usize = HEADER_BYTES + SLOTS as usize * SLOT_BYTES;

/// The start of a ring. Counters that different processes write are a cache line apart.
#[repr(C)]
pub struct Header {
    /// How many slots have ever been written.
    pub written: AtomicU64,
    /// How many kernels the process has launched, and how many results it has copied back.
    pub work: AtomicU64,
    /// Not 0 once the hook has had to stop.
    pub gave_up: AtomicU64,
    /// It is 1 while no records are wanted.
    pub paused: AtomicU64,
    _apart: [u64; 12],
    /// How many slots have ever been read.
    pub read: AtomicU64,
}

/// One slot. A record with a text is followed by the slots that hold it, and `size` is its length.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Record {
    pub what: u8,
    pub resource: u8,
    pub layer: u8,
    pub _unused: [u8; 5],
    pub stack: u64,
    /// Nanoseconds on the monotonic clock.
    pub at: u64,
    pub work: u64,
    pub address: u64,
    pub size: u64,
    pub context: u64,
    /// The stream of an allocation, or the handle of a mapping. For a free it is a time at which the buffer was
    /// still there, since by the time of the record another thread may have its address.
    pub other: u64,
}

/// Declares an enum that travels as one byte.
macro_rules! codes {
    ($($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident),+ $(,)? })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($(#[$variant_doc])* $variant),+ }

        impl $name {
            /// Each is at the index that is its code.
            #[allow(dead_code, reason = "only the reader turns codes back")]
            pub const ALL: &[$name] = &[$($name::$variant),+];
        }
    )+};
}

codes! {
    What {
        Alloc,
        Free,
        OutOfMemory,
        Map,
        Unmap,
        /// One more reference to a handle.
        Retain,
        ContextEnded,
        Exiting,
        /// Its text has a frame for each part between zero bytes, innermost first: `n`, an offset and a
        /// library, or `p`, a line, a function and a file, with tabs between.
        Stack,
        /// Its text is for the user.
        Note,
        /// Its text says why some of what the program does will be missing.
        Gap,
    }
    /// What a program can hold.
    Resource { Device, Managed, Pinned, Registered, Pooled, Vmm, Array, Stream, Event, Graph, Module, Context, Pool }
    /// Who handed a buffer out.
    Layer { Driver, Torch, Cupy, Jax, Rmm }
}
