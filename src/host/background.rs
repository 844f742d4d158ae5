//! A command that goes on after its task, with `async` and `poll: 0`. It leaves its output and, once
//! it has ended, its exit status in files that are named after the job.

use crate::remote::Script;
use crate::sh;

/// The id of a job that `creates` or `removes` has kept from starting. It has no files.
pub const UNNEEDED: &str = "unneeded";

/// Sets `$job` to the start of the job's file names.
fn locate(id: &str) -> Script {
    sh!("job=$HOME/.ansible_async/", id, "\n")
}

/// Prints the start of the file names. The command travels on a pipe, since it may hold a secret.
pub fn start(id: &str, command: &Script, seconds: u64) -> Script {
    sh! {
        locate(id),
        "(umask 077; mkdir -p \"${job%/*}\" && true >\"$job.out\" && true >\"$job.err\") || exit\n",
        "(trap '' HUP; printf %s ", sh!("eval ", command.as_str(), " </dev/null").as_str(),
        " | timeout -s KILL ", seconds.to_string(), " /bin/sh >\"$job.out\" 2>\"$job.err\"\n",
        "echo $? >\"$job.new\"; mv \"$job.new\" \"$job.status\") </dev/null >/dev/null 2>&1 &\n",
        "printf %s \"$job\"",
    }
}

/// Prints `finished` or `running`, or nothing if there is no such job.
pub fn state(id: &str) -> Script {
    sh!(
        locate(id),
        "if [ -e \"$job.status\" ]; then printf finished; elif [ -e \"$job.out\" ]; then printf running; fi"
    )
}

/// Repeats the output and the exit status of a job that has finished.
pub fn replay(id: &str) -> Script {
    sh!(
        locate(id),
        "cat \"$job.out\"; cat \"$job.err\" >&2; read -r status <\"$job.status\"; exit \"$status\""
    )
}

pub fn remove(id: &str) -> Script {
    sh!(locate(id), "rm -f \"$job.out\" \"$job.err\" \"$job.status\"")
}
