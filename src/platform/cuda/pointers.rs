//! Asks the driver about addresses. They are looked up, and never followed.

use crate::model::{Buffer, Kind, Op, OpError, OpResult};
use cudarc::driver::sys::CUpointer_attribute as Attribute;
use std::ffi::c_void;

const SMALLEST_PAGE: u64 = 4096;
const INVALID_VALUE: u32 = 1;
const INVALID_CONTEXT: u32 = 201;
const CONTEXT_IS_DESTROYED: u32 = 709;

/// `None` if the driver does not know the address, or the attribute does not apply to it.
fn attribute(which: Attribute, address: u64) -> OpResult<Option<u64>> {
    let mut value = 0_u64;
    // SAFETY: the call only writes to `value`, and no attribute that this file asks for is wider.
    match unsafe { cu!(cuPointerGetAttribute((&raw mut value).cast::<c_void>(), which, address)) } {
        Ok(()) => Ok(Some(value)),
        Err(OpError::Call { code: INVALID_VALUE | INVALID_CONTEXT | CONTEXT_IS_DESTROYED, .. }) => Ok(None),
        Err(error) => Err(error),
    }
}

pub fn buffer_id(address: u64) -> OpResult<Option<u64>> {
    attribute(Attribute::CU_POINTER_ATTRIBUTE_BUFFER_ID, address)
}

/// Refuses an operation that would read or write anything but the driver's memory. This is for
/// addresses from an allocator that is not memback's, which can return any number.
pub fn check_addresses(op: &Op) -> OpResult<()> {
    match *op {
        Op::Fill { buffer, .. } => check_part(buffer, 0, buffer.size),
        Op::Check { buffer, offset, size, .. } => check_part(buffer, offset, size),
        Op::Copy { from, to, size, .. } => from.into_iter().chain(to).try_for_each(|side| check_part(side, 0, size)),
        // The driver checks the addresses of the rest itself.
        _ => Ok(()),
    }
}

fn check_part(buffer: Buffer, offset: i64, size: i64) -> OpResult<()> {
    let Buffer { address, kind, .. } = buffer;
    let past = |address: u64, bytes: i64| address.checked_add(u64::try_from(bytes).ok()?);
    if let Some(start) = past(address, offset)
        && let Some(end) = past(start, size)
        && is_all_known(kind, start, end)?
    {
        return Ok(());
    }
    Err(OpError::broken(format!(
        "the allocator returned {address:#x}, but the driver does not know {} bytes of {kind} memory there",
        buffer.size
    )))
}

/// A buffer may span several of the driver's allocations, as long as they leave no gap.
fn is_all_known(kind: Kind, start: u64, end: u64) -> OpResult<bool> {
    let mut address = start;
    while address < end {
        if !is_known(kind, address)? {
            return Ok(false);
        }
        address = known_until(address)?;
    }
    Ok(true)
}

fn is_known(kind: Kind, address: u64) -> OpResult<bool> {
    let host_follows_it = kind.on_host() || kind == Kind::Managed;
    if host_follows_it {
        Ok(attribute(Attribute::CU_POINTER_ATTRIBUTE_HOST_POINTER, address)? == Some(address))
    } else {
        Ok(attribute(Attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address)?.is_some())
    }
}

/// The end of the allocation around a known address, or of its page if the driver gives no such range.
fn known_until(address: u64) -> OpResult<u64> {
    let start = attribute(Attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address)?;
    let size = attribute(Attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE, address)?;
    let range = start.zip(size).map(|(start, size)| start..start.saturating_add(size));
    Ok(match range {
        Some(range) if range.contains(&address) => range.end,
        _ => (address - address % SMALLEST_PAGE).saturating_add(SMALLEST_PAGE),
    })
}
