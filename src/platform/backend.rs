//! The seam between a workload and whatever allocates for it.

use super::Gpu;
use crate::model::{Op, OpError, OpResult, Raw};

/// Carries out operations: the driver, the simulated GPU, or an allocator above either.
pub trait Backend: Send {
    fn apply(&mut self, op: &Op) -> OpResult;

    fn raw(&mut self, _: &Raw) -> OpResult {
        Err(OpError::unsupported("only the `driver` allocator has this step"))
    }

    /// Keeps a library that might visit every GPU to these, which are locked. It comes before any operation.
    fn confine(&mut self, _gpus: &[Gpu]) -> OpResult<()> {
        Ok(())
    }

    /// Switches planted faults on once the baseline is read, and off for the next case's warm-up.
    fn arm(&mut self, _armed: bool) {}

    /// The planted faults that have had an effect since they were switched on, as they were written.
    fn faults_fired(&self) -> Vec<String> {
        Vec::new()
    }

    /// The worker is about to exit, and so should any process behind it.
    fn exit(&mut self) {}
}
