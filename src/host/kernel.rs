//! Changes to the running kernel, which last until the next boot.

use serde::{Deserialize, Serialize};

use super::{Effect, Footprint};
use crate::host::journal::Record;
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KernelAction {
    /// `path` is the setting's file under /proc/sys.
    Set {
        path: String,
        value: String,
        before: Option<String>,
    },
    Load {
        module: String,
        params: Vec<String>,
    },
    Unload {
        module: String,
    },
}

impl Effect for KernelAction {
    fn describe(&self) -> String {
        match self {
            Self::Set { path, value, .. } => format!("write {value} to {path}"),
            Self::Load { module, .. } => format!("modprobe {module}"),
            Self::Unload { module } => format!("modprobe -r {module}"),
        }
    }

    fn script(&self) -> Script {
        match self {
            // The shell's own `printf` would not say why the kernel refuses a value.
            Self::Set { path, value, .. } => sh!("printf '%s\\n' ", value, " | cat >", path),
            Self::Load { module, params } => {
                sh!("exec modprobe -- ", module, " ", Script::words(params))
            }
            Self::Unload { module } => sh!("exec modprobe -r -- ", module),
        }
    }

    fn record(&self) -> Option<Record> {
        Some(Record::Kernel(self.clone()))
    }

    /// Loading a module adds files under /proc and /sys.
    fn footprint(&self) -> Footprint {
        if matches!(self, Self::Set { .. }) { Footprint::Exact } else { Footprint::Service }
    }
}
