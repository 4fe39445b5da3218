//! The sizes in which the driver hands out memory.

use crate::units::MIB;

/// The block in which the driver hands out device memory.
pub const BLOCK: i64 = 2 * MIB;
/// The batch in which the kernel driver takes device memory for managed buffers.
pub const BATCH: i64 = 128 * MIB;
/// The least that the driver hands out.
pub const SMALLEST: i64 = 512;
/// Buffers up to this size share blocks.
pub const LARGEST_SHARED: i64 = MIB;
