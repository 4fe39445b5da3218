//! What a case asks of the machine and of the allocator.

use super::*;
use crate::model::*;
use crate::units::{GRANULE, MIB, round_up};
use std::collections::BTreeSet;

words! {
    /// Something beyond allocating, touching, copying, freeing, `sync` and `trim`.
    Feature "kebab-case" {
        Streams, Threads, Reset, Prefetch, Matmul, Fft, Gpus, Process,
        /// An allocation that is meant to fail.
        FailedAlloc,
        /// A free that is meant to fail.
        FailedFree,
        /// Steps that only the driver has, and that the simulated GPU models.
        Driver,
        /// Steps that only the driver has, and whose cost follows no simple rule.
        Hardware,
        /// Calls of Python code.
        Python,
        /// Calls of a shared library.
        Library,
    }
}

#[derive(Clone, Debug, Default)]
pub struct Needs {
    pub kinds: BTreeSet<Kind>,
    pub features: BTreeSet<Feature>,
    pub gpus: usize,
    /// Whether the case makes contexts, of which the per-process figure omits a few MiB each.
    pub contexts: bool,
    /// Whether it prefetches, or gives advice that names the GPU.
    pub concurrent_managed: bool,
    /// Whether it sets or trims a pool, which it can do without allocating from one.
    pub pools: bool,
    pub graphs: bool,
    /// Whether a child process opens one of its buffers.
    pub ipc: bool,
    /// Whether it counts on a cache: it waits for `cached`, or asserts `used` or `reserved`.
    pub cache: bool,
}

impl Needs {
    pub(super) fn of(case: &Case) -> Needs {
        let mut needs = Needs { gpus: 1, ..Needs::default() };
        needs.cache = case.should == Some(Wrong::Leak(Some(Cause::Cached)));
        needs.features.extend(case.code.as_ref().map(|code| match code.language {
            Language::PythonFile | Language::PythonModule => Feature::Python,
            Language::Library => Feature::Library,
        }));
        for step in case.walk() {
            needs.add(&step.action);
        }
        needs
    }

    fn add(&mut self, action: &Action) {
        self.kinds.extend(kind(action));
        self.features.extend(feature(action));
        if let Action::Block(Block::Gpu(gpu), _) = action {
            self.gpus = self.gpus.max(gpu + 1);
        }
        if let Action::Create(create) = action {
            self.contexts |= create.kind == Object::Context;
            self.graphs |= create.kind == Object::Graph;
            self.ipc |= create.kind == Object::View;
        }
        if let Action::Expect(expect) = action {
            self.cache |= expect.amounts.iter().any(|(meter, _)| matches!(meter, Meter::Used | Meter::Reserved));
        }
        self.pools |= matches!(action, Action::TrimPool { .. } | Action::Set { setting: Setting::Threshold, .. });
        // cuda.h asks it of the stream's GPU, so a prefetch to the host needs it too.
        self.concurrent_managed |=
            matches!(action, Action::Prefetch(..) | Action::Advise(_, Advice::PreferDevice | Advice::AccessedByDevice));
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    pub fn runs_code(&self) -> bool {
        self.has(Feature::Python) || self.has(Feature::Library)
    }
}

fn kind(action: &Action) -> Option<Kind> {
    match action {
        Action::Alloc(alloc) => Some(alloc.kind),
        Action::Create(create) => match create.kind {
            Object::Pool | Object::Graph => Some(Kind::Pooled),
            Object::Range | Object::Handle | Object::Mapping => Some(Kind::Vmm),
            _ => None,
        },
        Action::Free(_)
        | Action::Destroy(_)
        | Action::Forget(_)
        | Action::Touch(..)
        | Action::Verify(_)
        | Action::Copy { .. }
        | Action::Prefetch(..)
        | Action::Advise(..)
        | Action::Attach { .. }
        | Action::Sync(_)
        | Action::Trim(_)
        | Action::TrimPool { .. }
        | Action::Reset
        | Action::Set { .. }
        | Action::Record { .. }
        | Action::Wait { .. }
        | Action::Launch(_)
        | Action::Call(_)
        | Action::Mark(_)
        | Action::Expect(_)
        | Action::Fails { .. }
        | Action::Block(..) => None,
    }
}

fn feature(action: &Action) -> Option<Feature> {
    Some(match action {
        Action::Alloc(alloc) if !alloc.flags.is_empty() || alloc.of.is_some() => Feature::Driver,
        Action::Free(free) if free.call.is_some() || free.offset != 0 => Feature::Driver,
        Action::Create(create) => match create.kind {
            Object::Stream => Feature::Streams,
            Object::Graph => Feature::Hardware,
            _ => Feature::Driver,
        },
        Action::Launch(launch) => match launch.work {
            Work::Kernel(Kernel::Matmul) => Feature::Matmul,
            Work::Kernel(Kernel::Fft) => Feature::Fft,
            Work::Kernel(Kernel::Touch) => Feature::Driver,
            _ => Feature::Hardware,
        },
        Action::Set { setting: Setting::Threshold, .. } => Feature::Driver,
        Action::Set { .. } => Feature::Hardware,
        Action::Advise(..) | Action::Attach { .. } | Action::TrimPool { .. } => Feature::Driver,
        Action::Record { .. } | Action::Wait { .. } | Action::Block(Block::Context(_), _) => Feature::Driver,
        Action::Prefetch(..) => Feature::Prefetch,
        Action::Reset => Feature::Reset,
        Action::Fails { step, .. } if matches!(step.action, Action::Free(_)) => Feature::FailedFree,
        Action::Fails { step, .. } if matches!(step.action, Action::Call(_)) => return None,
        Action::Fails { .. } => Feature::FailedAlloc,
        Action::Block(Block::Threads(_), _) => Feature::Threads,
        Action::Block(Block::Process(_), _) => Feature::Process,
        Action::Block(Block::Gpu(1..), _) => Feature::Gpus,
        Action::Block(Block::Gpu(0) | Block::Repeat(_), _)
        | Action::Alloc(_)
        | Action::Free(_)
        | Action::Destroy(_)
        | Action::Forget(_)
        | Action::Touch(..)
        | Action::Verify(_)
        | Action::Copy { .. }
        | Action::Sync(_)
        | Action::Trim(_)
        | Action::Call(_)
        | Action::Mark(_)
        | Action::Expect(_) => return None,
    })
}

/// Bytes of each sort that the safety rules limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Footprint {
    pub device: i64,
    pub managed: i64,
    pub host: i64,
}

impl Footprint {
    /// What `count` things of this class take, rounded up as the driver rounds them.
    pub fn of(class: Class, size: i64, count: u64) -> Footprint {
        let each = match class {
            Class::Object(Object::Context) => 1024 * MIB,
            Class::Object(Object::Stream) => MIB,
            Class::Object(Object::Handle | Object::Graph) | Class::Buffer(Kind::Vmm) => round_up(size, GRANULE),
            Class::Object(_) | Class::Result => 0,
            Class::Buffer(_) if size > MIB => round_up(size, GRANULE),
            Class::Buffer(Kind::Managed | Kind::Registered) => round_up(size, 4096),
            Class::Buffer(_) => round_up(size, 512),
        };
        let bytes = each.saturating_mul(count.try_into().unwrap_or(i64::MAX));
        match class {
            Class::Buffer(Kind::Managed) => Footprint { managed: bytes, ..Footprint::default() },
            Class::Buffer(kind) if kind.on_host() => Footprint { host: bytes, ..Footprint::default() },
            _ => Footprint { device: bytes, ..Footprint::default() },
        }
    }

    fn combine(self, other: Footprint, with: impl Fn(i64, i64) -> i64) -> Footprint {
        let (device, managed) = (with(self.device, other.device), with(self.managed, other.managed));
        Footprint { device, managed, host: with(self.host, other.host) }
    }

    pub fn plus(self, other: Footprint) -> Footprint {
        self.combine(other, i64::saturating_add)
    }

    pub fn minus(self, other: Footprint) -> Footprint {
        self.combine(other, i64::saturating_sub)
    }

    pub fn max(self, other: Footprint) -> Footprint {
        self.combine(other, i64::max)
    }

    /// Device and managed memory together.
    pub fn on_card(self) -> i64 {
        self.device.saturating_add(self.managed)
    }
}
