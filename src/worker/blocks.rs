//! The steps that run other steps: `repeat`, `threads` and `using`.

use super::interpreter::{Flow, Interpreter};
use super::names::Place;
use super::recorder::Phase;
use crate::case::{Block, Step};
use crate::model::{Op, OpError, OpResult, Raw};

impl<'a> Interpreter<'a> {
    pub(super) fn block(&mut self, step: &'a Step, block: &'a Block, steps: &'a [Step]) -> Flow {
        self.record(step, Phase::Heading, None, || step.action.label());
        self.depth += 1;
        let ran = match block {
            Block::Repeat(times) => (0..*times).try_for_each(|_| self.steps(steps)),
            Block::Process(ending) => self.process(step, *ending, steps),
            Block::Threads(count) => {
                let ran = self.threads(1, *count, steps);
                let rejoined = self.apply(&Op::Thread { index: 0 }).and_then(|_| self.apply(&Op::EndThreads));
                ran.and(rejoined.map(drop).map_err(Into::into))
            }
            Block::Gpu(gpu) => self.within((*gpu, Some(0)), |this| this.steps(steps)),
            Block::Context(None) => self.within((self.place.0, None), |this| this.steps(steps)),
            Block::Context(name @ Some(context)) => {
                let gpu = self.names.group(&context.text).map_or(0, |group| group.origin.place.0);
                self.within((gpu, Some(self.handle(name))), |this| this.steps(steps))
            }
        };
        self.depth -= 1;
        ran?;
        self.recorder.progress.at(step.at);
        let reading = self.read(!matches!(block, Block::Repeat(_)), None)?;
        self.record(step, Phase::After, Some(reading), || format!("after {}", step.action.word()));
        Ok(())
    }

    /// Threads take turns, so that readings repeat exactly. Each starts the next, so all are alive
    /// until the last has finished.
    fn threads(&mut self, index: u64, count: u64, steps: &'a [Step]) -> Flow {
        let turn = || {
            self.apply(&Op::Thread { index })?;
            self.steps(steps)?;
            if index < count { self.threads(index + 1, count, steps) } else { Ok(()) }
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, turn);
            let thread = thread.map_err(|error| OpError::broken(format!("cannot start a thread: {error}")))?;
            thread.join().map_err(|_| OpError::broken("a thread panicked"))?
        })
    }

    fn enter(&mut self, place: Place) -> OpResult<()> {
        let moved = place.0 != self.place.0;
        if moved {
            self.session.select(place.0)?;
        }
        if place.1 != if moved { Some(0) } else { self.place.1 } {
            self.raw(&Raw::Context(place.1))?;
        }
        self.place = place;
        // The limits need this GPU's free memory.
        if moved { self.read(true, None).map(drop) } else { Ok(()) }
    }

    /// Runs `work` with another GPU or context current, and comes back whatever happens.
    pub(super) fn within(&mut self, place: Place, work: impl FnOnce(&mut Self) -> Flow) -> Flow {
        let outer = self.place;
        self.enter(place)?;
        let worked = work(self);
        worked.and(self.enter(outer).map_err(Into::into))
    }

    pub(super) fn on_every_gpu(&mut self, work: impl Fn(&mut Self) -> Flow) -> Flow {
        (0..self.session.gpus.len()).try_for_each(|gpu| self.within((gpu, Some(0)), &work))
    }
}
