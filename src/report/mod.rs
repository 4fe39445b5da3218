//! Results as text, JSON, Markdown, HTML and XML.

mod account_table;
mod chart;
mod diagnostic;
pub mod diff;
pub mod difference;
mod document;
mod flames;
mod grid;
pub mod history;
pub mod html;
pub mod json;
pub mod junit;
mod plot;
pub mod present;
pub mod program;
pub mod program_json;
pub mod program_page;
pub mod text;
pub mod two_accounts;

pub use diagnostic::error;
pub use document::{Document, Part};
