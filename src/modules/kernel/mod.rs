//! The kernel's parameters and modules. The running kernel and the files for the next boot are
//! checked separately, since either can be right while the other is wrong.

mod modprobe;
mod module_files;
mod overrides;
mod reload;
mod survey;
mod sysctl;
mod sysctl_files;

pub use modprobe::{MODPROBE, canonical, is_module_name};
pub use overrides::{KERNEL_OVERRIDES, Override, settings};
pub use survey::{AbsentModules, KernelFiles};
pub use sysctl::{
    SYSCTL, is_valid_name as is_parameter_name, live_value, relative_path, same_words, set_live,
    with_parameter,
};
