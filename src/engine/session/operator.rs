//! Who runs this program, for a lock and a log to name.

pub struct Operator {
    pub user: String,
    pub machine: String,
}

impl Operator {
    /// Under sudo, this names the person and not root.
    pub fn here() -> Self {
        let named = ["SUDO_USER", "USER"].into_iter().find_map(|name| std::env::var(name).ok());
        Self {
            user: named.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw())),
            machine: rustix::system::uname().nodename().to_string_lossy().into_owned(),
        }
    }
}
