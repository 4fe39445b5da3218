//! The sizes in which the driver hands out memory.

use crate::units::MIB;

/// The block in which the driver hands out device memory.
pub const BLOCK: i64 = 2 * MIB;
/// The batch in which the kernel driver takes device memory for managed buffers.
pub const BATCH: i64 = 128 * MIB;
