//! Where every byte of a process is at one instant, why it is there, and what would bring it back.
//!
//! The rows of an account and its context add up to what nvidia-smi shows. Nothing here touches a file or a clock.

mod advice;
mod labels;
mod out_of_memory;
mod rows;

pub use advice::{advice_on_tensors, advice_on_what_is_held};
pub use labels::label_of;
pub use out_of_memory::OutOfMemory;
pub use rows::{AccountEntry, AccountPart, HolderShare, free_memory, held_by, holders_and_roles, parts_of_sites};

use crate::heap::{Memory, Process};
use crate::trace::Moment;
use serde::{Deserialize, Serialize};

/// A flame graph has this many stacks, and the rest as one.
const MOST_STACKS: usize = 2000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Account {
    pub moment: Moment,
    /// The process's number in the trace, and its id. A snapshot and a log have 0 for that.
    pub process: u32,
    pub pid: u32,
    pub memory: Memory,
    /// In nanoseconds.
    pub time: u64,
    /// Largest first.
    pub rows: Vec<AccountEntry>,
    /// The context and its code, where NVML can tell.
    pub context: Option<i64>,
    pub out_of_memory: Option<OutOfMemory>,
    /// The live bytes of each stack, whose frames are outermost first.
    pub stacks: Vec<(Vec<String>, i64)>,
}

impl Account {
    /// For a process that holds memory, of which no buffer has been seen.
    pub fn of_a_context(number: u32, process: &Process, memory: Memory, bytes: i64) -> Account {
        let (moment, pid, time, context) = (Moment::End, process.pid, process.clock.now.time, Some(bytes));
        let (rows, out_of_memory, stacks) = Default::default();
        Account { moment, process: number, pid, memory, time, rows, context, out_of_memory, stacks }
    }

    pub fn sum(&self, is_wanted: impl Fn(&AccountPart) -> bool) -> i64 {
        self.rows.iter().filter(|row| is_wanted(&row.part)).map(|row| row.level.bytes).sum()
    }

    pub fn live(&self) -> i64 {
        self.sum(AccountPart::is_live)
    }

    /// What is free, and would go back to the driver on request.
    pub fn cached(&self) -> i64 {
        self.sum(|part| matches!(part, AccountPart::Cached(_) | AccountPart::InGraphs | AccountPart::Deferred))
    }

    pub fn stranded(&self) -> i64 {
        self.sum(|part| matches!(part, AccountPart::Stranded(_)))
    }

    pub fn total(&self) -> i64 {
        self.live() + self.cached() + self.stranded() + self.context.unwrap_or(0)
    }

    /// Each holder with all that dropping it would free here, largest first.
    pub fn holders(&self) -> Vec<HolderShare> {
        HolderShare::added_up(self.rows.iter().flat_map(|row| row.holders.iter().cloned()))
    }
}

/// For each memory that a process has used: at its peak, at its last out-of-memory, and at its end.
pub fn accounts(number: u32, process: &Process, latest: u64) -> Vec<Account> {
    let mut accounts = Vec::new();
    for (&memory, device) in &process.devices {
        let failure = process.failures.last.as_ref().filter(|failure| failure.memory == memory);
        if failure.is_none() && !process.sites.iter().any(|site| site.memory == memory && site.most.bytes > 0) {
            continue;
        }
        for moment in [Moment::Peak, Moment::OutOfMemory, Moment::End] {
            // Without a mark, the instant is now.
            let mark = match moment {
                Moment::Peak => Some(moment).filter(|_| device.mark(moment).totals.live >= device.totals.live),
                Moment::OutOfMemory if failure.is_none() => continue,
                Moment::OutOfMemory => Some(moment),
                Moment::End => process.clock.exit.map(|_| moment),
            };
            let now = (device.totals, device.context, process.clock.end(latest).time);
            let (totals, context, time) =
                mark.map(|it| device.mark(it)).map_or(now, |it| (it.totals, it.context, it.time));
            let rows = rows::rows(process, memory, (moment, mark), &totals);
            let (pid, stacks) = (process.pid, stacks(process, memory, mark));
            let account =
                Account { moment, process: number, pid, memory, time, rows, context, out_of_memory: None, stacks };
            let failure = failure.filter(|_| moment == Moment::OutOfMemory);
            accounts
                .push(Account { out_of_memory: failure.map(|it| OutOfMemory::of(it, &account, process)), ..account });
        }
    }
    accounts
}

fn stacks(process: &Process, memory: Memory, mark: Option<Moment>) -> Vec<(Vec<String>, i64)> {
    let here = process.stats.iter().filter(|stats| stats.memory == memory && stats.class.is_own_buffer());
    // JAX's arrays in pinned memory lie in that pool.
    let here = here.filter(|stats| !rows::is_jaxs_pinned_pool(stats));
    let mut live: Vec<_> =
        here.map(|stats| (stats, process.level_at(stats, mark).bytes)).filter(|(_, bytes)| *bytes > 0).collect();
    live.sort_by_key(|(_, bytes)| -bytes);
    let rest: i64 = live.iter().skip(MOST_STACKS).map(|(_, bytes)| bytes).sum();
    let named = live.iter().take(MOST_STACKS).map(|(stats, bytes)| {
        let frames = &stats.stack.frames;
        // Beneath Python's frames, the native ones are mostly the interpreter's own.
        let shown =
            frames.iter().rev().filter(|frame| frame.is_python() || frame.is_users_own() || !stats.stack.has_python);
        (shown.map(|frame| frame.label()).collect(), *bytes)
    });
    named.chain((rest > 0).then(|| (vec!["other stacks".into()], rest))).collect()
}
