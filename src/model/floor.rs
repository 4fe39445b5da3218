//! The floor of a figure: at each position, the least that the figure ever is from then on.
//!
//! Peaks say nothing of growth: a step has temporaries, and garbage is collected in waves. Only what never
//! comes back raises the floor.

/// With more steps than this, half of them are dropped.
const MOST_STEPS: usize = 512;

/// A level of the floor. Positions count rounds, work or time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloorStep {
    pub at: u64,
    pub value: i64,
    /// Where the figure last rose above this level. It has not come back down since.
    left_at: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Floor {
    steps: Vec<FloorStep>,
    end: u64,
    wave: u64,
    last_increase: u64,
}

impl Floor {
    pub fn starting_at(at: u64, value: i64) -> Floor {
        let mut floor = Floor::default();
        floor.push(at, value);
        floor
    }

    /// Adds the figure at a position that is no earlier than the last.
    pub fn push(&mut self, at: u64, value: i64) {
        self.end = self.end.max(at);
        let (at, staying) = (self.end, self.steps.partition_point(|step| step.value <= value));
        if let Some(lowest_above) = self.steps.get(staying) {
            let left_at = staying.checked_sub(1).and_then(|below| self.steps[below].left_at);
            self.wave = self.wave.max(at - left_at.unwrap_or(lowest_above.at));
            // With no step left, the first one's position still says when the figure began.
            let began = self.steps[0].at;
            self.steps.truncate(staying);
            if staying == 0 {
                self.steps.push(FloorStep { at: began, value, left_at: None });
            }
        }
        match self.steps.last_mut() {
            Some(last) if last.value == value => return last.left_at = None,
            Some(last) if last.left_at.is_none() => (last.left_at, self.last_increase) = (Some(at), at),
            _ => {}
        }
        self.steps.reserve_exact(usize::from(self.steps.len() < 2));
        self.steps.push(FloorStep { at, value, left_at: None });
        if self.steps.len() > MOST_STEPS {
            let apart = (at - self.steps[0].at) / (MOST_STEPS as u64 / 2);
            self.steps.dedup_by(|later, kept| later.left_at.is_some() && later.at - kept.at <= apart);
        }
    }

    /// The same floor, ending at a position.
    pub fn until(mut self, end: u64) -> Floor {
        self.steps.truncate(1 + self.rises_until(end).len());
        Floor { end, wave: self.wave.min(end), ..self }
    }

    /// The least that the figure has ever been.
    pub fn start(&self) -> i64 {
        self.steps.first().map_or(0, |step| step.value)
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    /// The longest that the figure has been above the floor before it came back.
    pub fn wave(&self) -> u64 {
        self.wave
    }

    /// The last position at which the figure was higher than just before.
    pub fn last_increase(&self) -> u64 {
        self.last_increase
    }

    /// Each rise of the floor up to a position, with its new level.
    pub fn rises_until(&self, at: u64) -> &[FloorStep] {
        let rises = self.steps.get(1..).unwrap_or_default();
        &rises[..rises.partition_point(|rise| rise.at <= at)]
    }

    fn step_at(&self, at: u64) -> Option<&FloorStep> {
        self.rises_until(at).last().or(self.steps.first())
    }

    pub fn value_at(&self, at: u64) -> i64 {
        self.step_at(at).map_or(0, |step| step.value)
    }

    /// Whether the figure has been above the floor of a position all the time since.
    pub fn is_above_since(&self, at: u64) -> bool {
        self.step_at(at).and_then(|step| step.left_at).is_some_and(|left_at| left_at <= at)
    }
}
