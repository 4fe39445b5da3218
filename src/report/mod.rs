//! Results as text, JSON, Markdown, HTML and XML.

mod diagnostic;
pub mod diff;
pub mod findings;
pub mod findings_page;
pub mod html;
pub mod json;
pub mod junit;
mod plot;
pub mod text;

pub use diagnostic::error;
