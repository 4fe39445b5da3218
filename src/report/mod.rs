//! Results as text, JSON, Markdown, HTML and XML.

mod diagnostic;
pub mod diff;
pub mod difference;
mod document;
pub mod findings;
pub mod findings_page;
pub mod history;
pub mod html;
pub mod json;
pub mod junit;
mod plot;
pub mod text;

pub use diagnostic::error;
pub use document::{Document, Part};
