//! The file modules on a temporary folder, through the real scripts.

mod edits;
mod paths;
mod predictions;

use crate::modules::testing::TestHost;
