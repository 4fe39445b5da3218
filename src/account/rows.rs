//! The rows of an account.

use crate::heap::{AllocationClass, Holding, Level, Memory, Process, StackStats, Totals};
use crate::judge::hidden_pools;
use crate::trace::{Caller, Layer, Moment, Role, Stack, is_in_a_pinned_cache, is_in_an_optimizers_closure};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AccountPart {
    /// Live buffers of one site, by its index.
    Buffers(usize, AllocationClass),
    /// A library's own buffers.
    Library(String),
    /// The tensors that PyTorch gives cuBLAS.
    Workspaces,
    /// A pool whose buffers cannot be followed.
    HiddenPool(String),
    PinnedCache(Layer),
    /// Live buffers with no memory behind them. Its bytes are negative.
    Unmapped,
    /// Segments in which nothing is live. The driver's are those of its pools.
    Cached(Layer),
    /// The same in the private pools of CUDA graphs.
    InGraphs,
    /// What is free in segments that live buffers keep from going back.
    Stranded(Layer),
    Deferred,
    /// Somebody else's memory, which is in no sum.
    Imported,
}

impl AccountPart {
    pub fn is_live(&self) -> bool {
        !self.is_free() && *self != AccountPart::Imported
    }

    /// Whether it is cached or stranded.
    pub fn is_free(&self) -> bool {
        matches!(self, Self::Cached(_) | Self::InGraphs | Self::Stranded(_) | Self::Deferred)
    }
}

/// A holder, and what dropping it would free.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HolderShare {
    pub name: String,
    pub description: Option<String>,
    /// Whether only the cycle collector would free it.
    pub is_garbage: bool,
    pub bytes: i64,
}

impl HolderShare {
    /// `state.losses, a list of 304`.
    pub fn described(&self) -> String {
        Vec::from_iter([&self.name].into_iter().chain(&self.description).cloned()).join(", ")
    }

    /// Largest first.
    pub fn added_up(all: impl Iterator<Item = HolderShare>) -> Vec<HolderShare> {
        let mut by_name = BTreeMap::<String, HolderShare>::new();
        for held in all {
            by_name.entry(held.name.clone()).and_modify(|sum| sum.bytes += held.bytes).or_insert(held);
        }
        let mut sums: Vec<HolderShare> = by_name.into_values().collect();
        sums.sort_by_key(|held| -held.bytes);
        sums
    }
}

/// The largest holder, and any others of a large share. They are given largest first.
pub fn held_by(holders: &[HolderShare]) -> Option<String> {
    const MOST_NAMED: usize = 3;
    let large = holders.iter().take(MOST_NAMED).filter(|held| 4 * held.bytes >= holders[0].bytes);
    (!holders.is_empty()).then(|| Vec::from_iter(large.map(HolderShare::described)).join("; and by "))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AccountEntry {
    pub part: AccountPart,
    pub level: Level,
    /// How many of its bytes the program did not free by itself as it ended.
    pub kept: i64,
    /// Its largest stack. For a cache, that is the one that took most of its segments.
    pub frames: Stack,
    /// Both are largest first.
    pub roles: Vec<Role>,
    pub holders: Vec<HolderShare>,
}

pub fn is_jaxs_pinned_pool(stats: &StackStats) -> bool {
    stats.memory == Memory::Pinned && stats.stack.caller == Some(Caller::Cache(Layer::Jax))
}

fn part_of(stats: &StackStats, hidden: &[&str]) -> AccountPart {
    let hides = |name: &str| stats.memory.is_a_gpu() && hidden.contains(&name);
    match (stats.stack.caller, is_in_a_pinned_cache(&stats.stack.frames)) {
        _ if stats.class.kind.is_imported() => AccountPart::Imported,
        _ if stats.class.is_workspace => AccountPart::Workspaces,
        _ if stats.class.layer != Layer::Driver => AccountPart::Buffers(stats.site, stats.class),
        (Some(Caller::Library(name)), _) => AccountPart::Library(name.into()),
        (Some(Caller::Allocator { name, .. }), _) if hides(name) => AccountPart::HiddenPool(name.into()),
        (Some(Caller::Cache(layer)), _) if hides(layer.name()) => AccountPart::HiddenPool(layer.name().into()),
        (_, Some(layer)) if stats.memory == Memory::Pinned => AccountPart::PinnedCache(layer),
        _ if is_jaxs_pinned_pool(stats) => AccountPart::PinnedCache(Layer::Jax),
        _ => AccountPart::Buffers(stats.site, stats.class),
    }
}

/// For each site of a process, the part that its largest stack belongs to.
pub fn parts_of_sites(process: &Process) -> Vec<Option<AccountPart>> {
    let hidden = hidden_pools(process);
    let largest = |stacks: &[usize]| stacks.iter().map(|index| &process.stats[*index]).max_by_key(|it| it.most.bytes);
    process.sites.iter().map(|site| Some(part_of(largest(&site.stacks)?, &hidden))).collect()
}

/// The holders and the roles of some stacks' buffers. Each stack is given by its index, with its bytes.
///
/// Python knows a role best. Where it has not been asked, the frames tell much of it.
pub fn holders_and_roles(
    process: &Process,
    stacks: &[(usize, i64)],
    holdings: &[Holding],
) -> (Vec<HolderShare>, Vec<Role>) {
    let mut unknown: HashMap<usize, i64> = stacks.iter().copied().collect();
    let (mut holders, mut roles) = (Vec::new(), BTreeMap::<Role, i64>::new());
    for holding in holdings {
        let Some(rest) = unknown.get_mut(&holding.stats) else { continue };
        let Holding { is_garbage, level: Level { bytes, .. }, .. } = *holding;
        holders.extend(holding.name.iter().map(|name| HolderShare {
            name: name.to_string(),
            description: holding.description.as_deref().map(Into::into),
            is_garbage,
            bytes,
        }));
        holding.role.into_iter().for_each(|role| *roles.entry(role).or_default() += bytes);
        *rest -= if holding.role.is_some() { bytes } else { 0 };
    }
    for (index, bytes) in unknown.into_iter().filter(|(index, _)| process.stats[*index].class.layer == Layer::Torch) {
        let stack = &process.stats[index].stack;
        let role =
            stack.role.filter(|role| *role != Role::OptimizerState || !is_in_an_optimizers_closure(&stack.frames));
        role.into_iter().for_each(|role| *roles.entry(role).or_default() += bytes.max(0));
    }
    let in_all: i64 = stacks.iter().map(|(_, bytes)| bytes).sum();
    let mut roles: Vec<(Role, i64)> = roles.into_iter().filter(|(_, bytes)| *bytes > in_all / 8).collect();
    roles.sort_by_key(|(_, bytes)| -bytes);
    (HolderShare::added_up(holders.into_iter()), roles.into_iter().map(|(role, _)| role).collect())
}

/// `mark` is absent if the moment is now.
pub fn rows(
    process: &Process,
    memory: Memory,
    (moment, mark): (Moment, Option<Moment>),
    totals: &Totals,
) -> Vec<AccountEntry> {
    let hidden = hidden_pools(process);
    // The stacks of each part, with their bytes. Those of a cache's segments are under `Cached`.
    let mut parts = HashMap::<AccountPart, Vec<(usize, i64)>>::new();
    for (index, stats) in process.stats.iter().enumerate().filter(|(_, stats)| stats.memory == memory) {
        let bytes = process.level_at(stats, mark).bytes;
        let is_hidden = hidden.contains(&stats.class.layer.name());
        let part = match stats.class.layer {
            _ if bytes <= 0 => continue,
            layer if stats.class.is_segment && is_hidden => AccountPart::HiddenPool(layer.name().into()),
            layer if stats.class.is_segment => AccountPart::Cached(layer),
            _ => part_of(stats, &hidden),
        };
        parts.entry(part).or_default().push((index, bytes));
    }
    let largest = |stacks: &[(usize, i64)]| {
        // A thread of PyTorch's own has no line of the user's.
        let has_a_line = |index: usize| process.stats[index].stack.frames.iter().any(|frame| frame.is_users_own());
        let largest = stacks.iter().max_by_key(|(index, bytes)| (has_a_line(*index), *bytes));
        largest.map(|(index, _)| process.stats[*index].stack.frames.clone()).unwrap_or_default()
    };
    let mut rows = Vec::new();
    for (part, stacks) in parts.iter().filter(|(part, _)| !matches!(part, AccountPart::Cached(_))) {
        let mut level: Level = stacks.iter().map(|(index, _)| process.level_at(&process.stats[*index], mark)).sum();
        if *part == AccountPart::PinnedCache(Layer::Jax) {
            // The arrays that lie in it have rows of their own.
            level.bytes = (level.bytes - totals.caches[Layer::Jax as usize].buffers).max(0);
        }
        let left: i64 = stacks.iter().map(|(index, _)| process.stats[*index].level().bytes).sum();
        let (holders, mut roles) = holders_and_roles(process, stacks, process.holdings(Some(moment)));
        roles.retain(|_| *part != AccountPart::Workspaces);
        let kept = if process.has_python { level.bytes } else { left.min(level.bytes) };
        rows.push(AccountEntry { part: part.clone(), level, kept, frames: largest(stacks), roles, holders });
    }
    for (part, bytes) in free_memory(totals, &hidden) {
        let frames = if let AccountPart::Cached(_) = part { parts.get(&part).map(|it| largest(it)) } else { None };
        let (level, frames) = (Level { count: 0, bytes }, frames.unwrap_or_default());
        rows.push(AccountEntry { part, level, kept: bytes, frames, roles: Vec::new(), holders: Vec::new() });
    }
    rows.sort_by_cached_key(|row| (-row.level.bytes, format!("{:?}", row.part)));
    rows
}

/// The parts that are no live buffers. The pools of the `hidden` allocators are left out.
pub fn free_memory(totals: &Totals, hidden: &[&str]) -> Vec<(AccountPart, i64)> {
    let mut parts =
        vec![(AccountPart::Deferred, totals.deferred), (AccountPart::Cached(Layer::Driver), totals.free_in_pools())];
    let (mut in_graphs, mut unmapped) = (0, 0);
    for (&layer, cache) in Layer::ALL.iter().zip(&totals.caches).filter(|(layer, _)| !hidden.contains(&layer.name())) {
        if layer == Layer::Jax && cache.has_had_segments {
            // JAX does not say where its arrays are, and in a recording several can count the same memory.
            parts.push((AccountPart::Cached(layer), (cache.reserved - cache.buffers).max(0)));
            unmapped += (cache.buffers - cache.reserved).max(0);
        } else {
            parts.push((AccountPart::Cached(layer), cache.reserved - cache.occupied - cache.empty_in_graphs));
            parts.push((AccountPart::Stranded(layer), cache.occupied - cache.in_segments));
            (in_graphs, unmapped) = (in_graphs + cache.empty_in_graphs, unmapped + cache.unmapped());
        }
    }
    parts
        .into_iter()
        .chain([(AccountPart::InGraphs, in_graphs), (AccountPart::Unmapped, -unmapped)])
        .filter(|(_, bytes)| *bytes != 0)
        .collect()
}
