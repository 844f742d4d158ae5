//! What the tests share: a project folder, a lab, and the result of running `enlist`.

mod lab;
mod project;
mod ran;

pub use lab::Lab;
pub use project::Project;
pub use ran::Ran;
