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
    pub kernel: Option<String>,
}

impl std::fmt::Display for Machine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.simulated {
            f.write_str("the SIMULATED GPU")
        } else {
            write!(f, "{}, driver {}", self.gpu_name, self.driver)
        }
    }
}
