//! What the names of a running case stand for.

use crate::case::{Footprint, Free, Order};
use crate::judge::Culprit;
use crate::model::{Buffer, Class, Kind, Pattern, Pos};
use crate::units::MIB;
use std::collections::HashMap;

/// A GPU of the case, and a context on it: 0 for the primary one, `None` for none.
pub type Place = (usize, Option<u64>);

/// One buffer, or one object with its handle as the address.
#[derive(Clone)]
pub struct Member {
    pub buffer: Buffer,
    /// The driver's id, if a free of this buffer can be checked by it.
    pub token: Option<u64>,
    pub pattern: Pattern,
    /// The id of the stream that it was allocated on, or 0.
    pub stream: u64,
    /// Whether this managed buffer has been on the device.
    pub resident: bool,
}

#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub name: &'a str,
    pub class: Class,
    pub at: Pos,
    pub place: Place,
    pub from_setup: bool,
    /// Whether the host meter cannot see it.
    pub hidden: bool,
    /// Whether it is a second name for memory that is counted already.
    pub alias: bool,
}

impl Origin<'_> {
    pub fn footprint(&self, buffer: Buffer) -> Footprint {
        Footprint::of(self.class, buffer.size, u64::from(!self.alias))
    }

    fn large(&self, buffer: Buffer) -> i64 {
        let counts =
            matches!(self.class, Class::Buffer(Kind::Device | Kind::Vmm)) && !self.from_setup && buffer.size > MIB;
        if counts { buffer.size } else { 0 }
    }
}

pub struct Group<'a> {
    pub origin: Origin<'a>,
    pub members: Vec<Member>,
}

#[derive(Default)]
pub struct Names<'a> {
    live: HashMap<&'a str, Group<'a>>,
    /// Forgotten, or left at the end of a round.
    lost: Vec<Group<'a>>,
    /// The last buffer freed under each name, for a second free.
    pub freed: HashMap<&'a str, Buffer>,
    /// Of all that is live or lost.
    pub bytes: Footprint,
    pub hidden: usize,
    /// What the steps hold in device buffers that are too large to fit a block from before the baseline.
    pub large: i64,
}

impl<'a> Names<'a> {
    pub fn group(&self, name: &str) -> Option<&Group<'a>> {
        self.live.get(name)
    }

    pub fn members(&mut self, name: &str) -> &mut [Member] {
        self.live.get_mut(name).map_or(&mut [], |group| &mut group.members)
    }

    pub fn add(&mut self, origin: Origin<'a>, member: Member) {
        self.bytes = self.bytes.plus(origin.footprint(member.buffer));
        self.hidden += usize::from(origin.hidden && !origin.from_setup);
        self.large += origin.large(member.buffer);
        self.live.entry(origin.name).or_insert_with(|| Group { origin, members: Vec::new() }).members.push(member);
    }

    fn release(&mut self, group: &Group<'a>) {
        for member in &group.members {
            self.bytes = self.bytes.minus(group.origin.footprint(member.buffer));
            self.hidden -= usize::from(group.origin.hidden && !group.origin.from_setup);
            self.large -= group.origin.large(member.buffer);
        }
        self.freed.extend(group.members.last().map(|member| (group.origin.name, member.buffer)));
    }

    /// Takes out the members that a `free` or a `destroy` names, in its order.
    pub fn take(&mut self, free: &Free) -> Option<Group<'a>> {
        let mut group = self.live.remove(free.name.text.as_str())?;
        if free.every > 1 {
            let mut index = 0..;
            let (taken, kept) =
                group.members.into_iter().partition(|_| index.next().is_some_and(|index| index % free.every == 0));
            group.members = taken;
            let kept = Group { origin: group.origin, members: kept };
            self.live.extend((!kept.members.is_empty()).then_some((kept.origin.name, kept)));
        }
        match free.order {
            Order::Forward => {}
            Order::Reverse => group.members.reverse(),
            Order::Shuffled => shuffled(&mut group.members),
        }
        self.release(&group);
        Some(group)
    }

    /// Takes out whole groups, lost ones too if asked, newest first.
    pub fn take_all(&mut self, lost_too: bool, wanted: impl Fn(&Origin) -> bool) -> Vec<Group<'a>> {
        let mut groups: Vec<_> =
            self.live.extract_if(|_, group| wanted(&group.origin)).map(|(_, group)| group).collect();
        groups.extend(self.lost.extract_if(.., |group| lost_too && wanted(&group.origin)));
        groups.sort_by_key(|group| std::cmp::Reverse(group.members.first().map(|member| member.buffer.id)));
        groups.iter().for_each(|group| self.release(group));
        groups
    }

    pub fn forget(&mut self, name: &str) {
        self.lost.extend(self.live.remove(name));
    }

    pub fn end_round(&mut self) {
        self.lost.extend(self.live.extract_if(|_, group| !group.origin.from_setup).map(|(_, group)| group));
    }

    /// What the steps have lost or left, of the classes wanted.
    pub fn left(&self, wanted: impl Fn(Class) -> bool) -> Option<Culprit> {
        let groups = self.lost.iter().filter(|group| !group.origin.from_setup && wanted(group.origin.class));
        culprit(groups.flat_map(|group| group.members.iter().map(|member| (group.origin, member.buffer))))
    }
}

/// The oldest of some buffers, with the count and the bytes of all.
pub fn culprit<'a>(buffers: impl Iterator<Item = (Origin<'a>, Buffer)>) -> Option<Culprit> {
    let (mut count, mut bytes) = (0, 0);
    let counted = buffers.inspect(|(_, buffer)| (count, bytes) = (count + 1, bytes + buffer.size));
    let (origin, _) = counted.min_by_key(|(_, buffer)| buffer.id)?;
    Some(Culprit { name: origin.name.into(), class: origin.class, at: origin.at, count, bytes })
}

/// Shuffles the same way on every run and in every release, since snapshots depend on it. Exported
/// programs repeat these few lines.
fn shuffled<T>(items: &mut [T]) {
    let mut state = 1_u64;
    for index in (1..items.len()).rev() {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        items.swap(index, (state >> 33) as usize % (index + 1));
    }
}
