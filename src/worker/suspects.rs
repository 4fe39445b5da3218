//! Buffers that were freed and that the driver still knew afterwards.
//!
//! A buffer is identified by the driver's id for it, so an address that is in use again is no suspect.

use super::names::{Member, Origin, culprit};
use super::session::Session;
use crate::case::Footprint;
use crate::judge::Culprit;
use crate::model::{Buffer, OpResult};
use std::collections::HashMap;

#[derive(Default)]
pub struct Suspects<'a> {
    by_token: HashMap<u64, (Origin<'a>, Buffer)>,
    /// How many there were when they were last all asked about.
    confirmed: usize,
    pub bytes: Footprint,
}

impl<'a> Suspects<'a> {
    /// Asks the driver about a buffer that has just been freed.
    pub fn examine(&mut self, session: &mut Session, origin: Origin<'a>, member: &Member) -> OpResult<()> {
        let Some(token) = member.token else { return Ok(()) };
        if !self.by_token.contains_key(&token) && session.query(member.buffer.address)? == Some(token) {
            self.bytes = self.bytes.plus(origin.footprint(member.buffer));
            self.by_token.insert(token, (origin, member.buffer));
        }
        // A cache that is trimmed again and again leaves a trail of blocks that are long gone.
        if self.by_token.len() > 2 * self.confirmed + 1024 { self.recheck(session).map(drop) } else { Ok(()) }
    }

    /// A cache has handed this block out again.
    pub fn clear(&mut self, token: u64) {
        if let Some((origin, buffer)) = self.by_token.remove(&token) {
            self.bytes = self.bytes.minus(origin.footprint(buffer));
        }
    }

    /// Asks about every suspect again, and returns those that the driver still knows.
    pub fn recheck(&mut self, session: &mut Session) -> OpResult<Option<Culprit>> {
        for (token, address) in
            self.by_token.iter().map(|(token, (_, buffer))| (*token, buffer.address)).collect::<Vec<_>>()
        {
            if session.query(address)? != Some(token) {
                self.clear(token);
            }
        }
        self.confirmed = self.by_token.len();
        Ok(culprit(self.by_token.values().copied()))
    }
}
