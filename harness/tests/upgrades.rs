//! Deciding on an upgrade, and the CI around it.

mod init;
mod junit;
