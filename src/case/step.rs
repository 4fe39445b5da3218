//! The steps of a case, and the words that they use.

use super::Pos;
use crate::units::{Amount, Size};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Declares an enum whose variants are words of the case format and of the protocol.
macro_rules! words {
    ($($(#[$doc:meta])* $name:ident $style:literal { $($(#[$variant_doc:meta])* $variant:ident),+ $(,)? })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::VariantNames, strum::VariantArray)]
        #[serde(rename_all = $style)]
        #[strum(serialize_all = $style, ascii_case_insensitive)]
        pub enum $name { $($(#[$variant_doc])* $variant),+ }
    )+};
}
pub(crate) use words;

words! {
    /// A kind of memory.
    Kind "kebab-case" {
        /// `cuMemAlloc`.
        Device,
        /// `cuMemAllocManaged`.
        Managed,
        /// `cuMemHostAlloc`.
        Pinned,
        /// Pageable memory, page-locked by `cuMemHostRegister`.
        Registered,
        /// `cuMemAllocAsync`.
        Pooled,
        /// A range, a handle and a mapping of the virtual memory calls, as one buffer.
        Vmm,
    }
    Flag "kebab-case" { Portable, Mapped, WriteCombined, AttachHost }
    Side "kebab-case" { Device, Host }
    Order "kebab-case" { Forward, Reverse, Shuffled }
    Meter "kebab-case" { Device, Host, Used, Reserved }
    Object "kebab-case" { Stream, Event, Pool, Context, Module, Graph, Range, Handle, Mapping, View }
    Advice "kebab-case" { ReadMostly, PreferDevice, PreferHost, AccessedByDevice }
    Attachment "kebab-case" { Global, Host, Single }
    Cache "kebab-case" { Device, Managed, Pinned, Pooled, Graphs, Workspaces }
    Kernel "kebab-case" { Touch, Spin, Local, Heap, Matmul, Fft }
    Setting "kebab-case" { Stack, Heap, Threshold }
    Ending "kebab-case" { Exit, Kill }
    ErrorName "snake_case" {
        InvalidValue, OutOfMemory, InvalidContext, InvalidHandle, NotPermitted, NotSupported, AlreadyRegistered,
        NotRegistered,
    }
}

impl Kind {
    /// Whether buffers of this kind are page-locked host memory.
    pub(crate) fn on_host(self) -> bool {
        matches!(self, Kind::Pinned | Kind::Registered)
    }

    pub(crate) fn survives_reset(self) -> bool {
        matches!(self, Kind::Pooled | Kind::Vmm)
    }

    /// The side that `touch` writes from unless it is told otherwise.
    pub(crate) fn home(self) -> Side {
        if self.on_host() { Side::Host } else { Side::Device }
    }
}

impl Flag {
    /// The flags as the driver's allocation calls take them.
    pub fn bits(flags: &[Flag]) -> u32 {
        let bit = |flag: &Flag| match flag {
            Flag::Portable => 1,
            Flag::Mapped | Flag::AttachHost => 2,
            Flag::WriteCombined => 4,
        };
        flags.iter().fold(0, |bits, flag| bits | bit(flag))
    }
}

impl Object {
    pub fn survives_reset(self) -> bool {
        matches!(self, Object::Pool | Object::Range | Object::Handle | Object::Mapping)
    }

    /// Whether leaving one behind is a leak in itself.
    pub fn holds_memory(self) -> bool {
        matches!(self, Object::Context | Object::Handle | Object::Mapping)
    }
}

impl ErrorName {
    /// The driver's code, which the runtime shares.
    pub fn code(self) -> u32 {
        match self {
            ErrorName::InvalidValue => 1,
            ErrorName::OutOfMemory => 2,
            ErrorName::InvalidContext => 201,
            ErrorName::InvalidHandle => 400,
            ErrorName::AlreadyRegistered => 712,
            ErrorName::NotRegistered => 713,
            ErrorName::NotPermitted => 800,
            ErrorName::NotSupported => 801,
        }
    }

    pub fn of(code: u32) -> Option<ErrorName> {
        <Self as strum::VariantArray>::VARIANTS.iter().copied().find(|name| name.code() == code)
    }
}

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Class {
    Buffer(Kind),
    Object(Object),
}

impl Class {
    pub fn survives_reset(self) -> bool {
        match self {
            Class::Buffer(kind) => kind.survives_reset(),
            Class::Object(object) => object.survives_reset(),
        }
    }

    /// The kind of memory behind it, if it can be touched.
    pub fn memory(self) -> Option<Kind> {
        match self {
            Class::Buffer(kind) => Some(kind),
            Class::Object(Object::Mapping) => Some(Kind::Vmm),
            Class::Object(Object::View) => Some(Kind::Device),
            Class::Object(_) => None,
        }
    }
}

impl std::fmt::Display for Class {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Class::Buffer(kind) => write!(f, "{kind} buffer"),
            Class::Object(object) => write!(f, "{object}"),
        }
    }
}

/// The name that `copy` takes for ordinary pageable memory.
pub const PAGEABLE: &str = "host";

/// A name as written, with its place.
#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub at: Pos,
}

impl<S: Into<String>> From<S> for Name {
    fn from(text: S) -> Name {
        Name { text: text.into(), at: Pos::default() }
    }
}

#[derive(Clone, Debug)]
pub struct Step {
    /// The step's number within its case, in the order of the file.
    pub id: u32,
    pub at: Pos,
    pub action: Action,
}

impl From<Action> for Step {
    fn from(action: Action) -> Step {
        Step { id: 0, at: Pos::default(), action }
    }
}

#[derive(Clone, Debug)]
pub enum Action {
    Alloc(Box<Alloc>),
    Free(Box<Free>),
    Create(Box<Create>),
    Destroy(Box<Free>),
    Forget(Name),
    Touch(Name, Option<Side>),
    Verify(Name),
    Copy { from: Name, to: Name },
    Prefetch(Name, Side),
    Advise(Name, Advice),
    Attach { name: Name, to: Attachment, stream: Option<Name> },
    Sync(Option<Name>),
    Trim(Option<Cache>),
    TrimPool { pool: Option<Name>, keep: Size },
    Reset,
    Set { setting: Setting, value: Size, pool: Option<Name> },
    Record { event: Name, stream: Option<Name> },
    Wait { event: Name, stream: Option<Name> },
    Launch(Box<Launch>),
    Mark(Name),
    Expect(Box<Expect>),
    Fails { step: Box<Step>, with: Option<ErrorName> },
    Block(Block, Vec<Step>),
}

/// A step that runs other steps.
#[derive(Clone, Debug)]
pub enum Block {
    Repeat(u64),
    Threads(u64),
    Process(Ending),
    Gpu(usize),
    /// With no name, no context is current.
    Context(Option<Name>),
}

#[derive(Clone, Debug)]
pub struct Alloc {
    pub name: Name,
    pub size: Size,
    pub kind: Kind,
    pub count: u64,
    pub flags: Vec<Flag>,
    pub stream: Option<Name>,
    pub pool: Option<Name>,
    /// The registered buffer whose memory is to be registered a second time.
    pub of: Option<Name>,
}

impl Alloc {
    pub fn new(name: impl Into<Name>, size: i64, kind: Kind) -> Alloc {
        let (name, size) = (name.into(), Size::Bytes(size));
        Alloc { name, size, kind, count: 1, flags: Vec::new(), stream: None, pool: None, of: None }
    }
}

#[derive(Clone, Debug)]
pub struct Free {
    pub name: Name,
    pub every: u64,
    pub order: Order,
    pub stream: Option<Name>,
    /// The kind whose call frees it, where that is not the buffer's own.
    pub call: Option<Kind>,
    pub offset: i64,
}

impl Free {
    pub fn new(name: impl Into<Name>) -> Free {
        Free { name: name.into(), every: 1, order: Order::Forward, stream: None, call: None, offset: 0 }
    }
}

#[derive(Clone, Debug)]
pub struct Create {
    pub name: Name,
    pub kind: Object,
    pub count: u64,
    pub size: Option<Size>,
    pub of: Option<Name>,
    pub range: Option<Name>,
    /// Whether a graph frees what it allocates.
    pub frees: bool,
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub work: Work,
    pub module: Option<Name>,
    pub buffer: Option<Name>,
    pub stream: Option<Name>,
    pub time: Option<Duration>,
}

#[derive(Clone, Debug)]
pub enum Work {
    Kernel(Kernel),
    Graph(Name),
}

#[derive(Clone, Debug, Default)]
pub struct Expect {
    pub amounts: Vec<(Meter, Amount)>,
    pub since: Option<Name>,
    pub within: Option<Duration>,
    pub only: Vec<Name>,
}

impl Expect {
    pub fn applies_to(&self, allocator: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|name| name.text == allocator)
    }
}

impl Step {
    /// The steps directly inside this one.
    pub fn children(&self) -> &[Step] {
        match &self.action {
            Action::Block(_, steps) => steps,
            Action::Fails { step, .. } => std::slice::from_ref(step),
            _ => &[],
        }
    }
}

/// Every step, nested ones included, in the order of the file.
pub fn walk(steps: &[Step]) -> impl Iterator<Item = &Step> {
    let mut stack = vec![steps.iter()];
    std::iter::from_fn(move || {
        loop {
            if let Some(step) = stack.last_mut()?.next() {
                stack.push(step.children().iter());
                return Some(step);
            }
            stack.pop();
        }
    })
}
