//! The GPU and the driver that a result comes from.

use serde::{Deserialize, Serialize};

/// What a result or a snapshot says about where it comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    pub gpu: String,
    pub driver: String,
    pub simulated: bool,
    pub gpu_name: String,
    pub user_mode_driver: Option<String>,
    pub kernel_module: Option<String>,
    pub module_flavour: Option<String>,
    pub cuda: String,
    /// Linux's release.
    pub kernel: Option<String>,
    /// The user's own word for the machine, such as the name of an image.
    pub label: Option<String>,
    /// The size of the card.
    pub memory: Option<i64>,
}

impl Machine {
    /// What tells two machines apart that share their snapshots.
    pub fn provenance(&self) -> Option<String> {
        let facts = self.kernel.iter().map(|release| format!("Linux {release}")).chain(self.label.clone());
        Some(Vec::from_iter(facts).join(", ")).filter(|facts| !facts.is_empty())
    }
}

impl std::fmt::Display for Machine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.simulated, &*self.gpu, &*self.driver) {
            (true, "sim", "580-sim") => f.write_str("the SIMULATED GPU"),
            (true, gpu, driver) => write!(f, "the SIMULATED GPU {gpu}, driver {driver}"),
            (false, _, driver) => write!(f, "{}, driver {driver}", self.gpu_name),
        }
    }
}
