//! Results as text, JSON, Markdown and HTML.

mod diagnostic;
pub mod diff;
pub mod findings;
pub mod findings_page;
pub mod html;
pub mod json;
mod plot;
pub mod text;

pub use diagnostic::error;
