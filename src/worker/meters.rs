//! Calibrates the meters and reads them, as absolute figures.

use super::session::Session;
use crate::model::{Kind, Op, OpError, OpResult};
use crate::platform::{Card, HostMeter, OwnMeter};
use crate::units::MIB;

/// Odd sizes, so that a neighbour is unlikely to make the same moves.
const PROBES: [i64; 2] = [6 * MIB, 14 * MIB];
const HOST_PROBE: i64 = 2 * MIB;

/// Sums over the GPUs of the case.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub free: i64,
    /// Of the current GPU alone.
    pub free_here: i64,
    pub own: Option<i64>,
    pub host: Option<i64>,
    pub used: Option<i64>,
    pub reserved: Option<i64>,
}

#[derive(Default)]
pub struct Meters {
    own: Vec<OwnMeter>,
    host: Option<HostMeter>,
    pub last: Sample,
}

fn add(sum: Option<i64>, figure: Option<i64>) -> Option<i64> {
    sum.zip(figure).map(|(sum, figure)| sum + figure).or(sum).or(figure)
}

impl Session {
    /// Makes a context on each GPU, and keeps each meter only if it follows a known allocation.
    pub fn calibrate(&mut self, use_nvml: bool) -> OpResult<()> {
        for index in (0..self.gpus.len()).rev() {
            self.select(index)?;
            if let Some(card) = (use_nvml && !self.simulated).then(|| Card::open(&self.gpus[index].uuid)).flatten() {
                let mut probe = None;
                let meter = OwnMeter::calibrate(card, &PROBES, |size| {
                    self.unprobe(probe.take())?;
                    probe = if size > 0 { self.probe(Kind::Device, size)? } else { None };
                    OpResult::Ok(())
                })?;
                self.meters.own.extend(meter);
            }
        }
        let pid = self.description.pid.unwrap_or_else(std::process::id);
        self.meters.host = HostMeter::new(pid).filter(|_| !self.simulated);
        self.abilities.host = true;
        let before = self.sample(true)?;
        let probe = self.probe(Kind::Pinned, HOST_PROBE)?;
        let during = self.sample(true)?;
        self.abilities.pointers = probe.map(|probe| self.query(probe.address)).transpose()?.flatten().is_some();
        self.unprobe(probe)?;
        self.abilities.own =
            use_nvml && (self.meters.own.len() == self.gpus.len() || (self.simulated && before.own.is_some()));
        self.abilities.host =
            during.host.zip(before.host).is_some_and(|(during, before)| during - before >= HOST_PROBE);
        Ok(())
    }

    /// Reads everything but NVML. The host figure is `exact` if asked, and otherwise cheap.
    pub fn sample(&mut self, exact: bool) -> OpResult<Sample> {
        let (mut sample, here, count) = (Sample::default(), self.current, self.gpus.len());
        for index in (1..=count).map(|offset| (here + offset) % count) {
            if count > 1 {
                self.select(index)?;
            }
            let reply = self.backend.apply(&Op::Read)?;
            let plausible = reply.free.filter(|free| (0..1 << 50).contains(free));
            sample.free_here = plausible.ok_or_else(|| OpError::broken("the allocator's reading has no `free`"))?;
            sample.free += sample.free_here;
            let sane = |figure: Option<i64>| figure.filter(|figure| figure.unsigned_abs() < 1 << 56);
            (sample.used, sample.reserved) =
                (add(sample.used, sane(reply.used)), add(sample.reserved, sane(reply.reserved)));
            if self.simulated {
                (sample.own, sample.host) = (add(sample.own, sane(reply.own)), add(sample.host, sane(reply.host)));
            }
        }
        if let Some(meter) = &mut self.meters.host {
            sample.host = meter.read(exact);
        }
        sample.host = sample.host.filter(|_| self.abilities.host);
        self.meters.last = sample;
        Ok(sample)
    }

    /// The per-process figure, which costs more to read than all the others together.
    pub fn own(&self) -> Option<i64> {
        match self.abilities.own {
            false => None,
            true if self.simulated => self.meters.last.own,
            true => self.meters.own.iter().map(OwnMeter::read).sum(),
        }
    }

    /// Whether NVML lists a process other than the `ours` that belong to this case.
    pub fn has_company(&self, ours: usize) -> bool {
        let cards = self.gpus.iter().filter(|_| !self.simulated).filter_map(|gpu| Card::open(&gpu.uuid));
        cards.filter_map(|card| card.users()).any(|users| users > ours)
    }
}
