//! Results as text, JSON, Markdown and HTML.

mod diagnostic;
pub mod diff;
pub mod html;
pub mod json;
mod plot;
pub mod text;

pub use diagnostic::error;
