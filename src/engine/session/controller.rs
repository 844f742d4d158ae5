//! Runs an action on the operator's own machine.

use std::io;
use std::process::Stdio;
use std::time::Instant;

use super::access::{Stream, trace_exchange};
use crate::remote::{Reply, Script};

/// What the log calls this machine, in place of a host's name.
pub const NAME: &str = "(controller)";

pub async fn run(script: &Script, input: Option<Stream>) -> io::Result<Reply> {
    let start = Instant::now();
    let mut child = tokio::process::Command::new("sh")
        .args(["-c", script.as_str()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        // In a process group of its own, the action can finish after Ctrl-C.
        .process_group(0)
        .spawn()?;
    let stdin = child.stdin.take();
    let feed = async {
        if let Some((mut input, mut stdin)) = input.zip(stdin) {
            // A script that fails early stops reading. Its reply says why.
            let _ = tokio::io::copy(&mut input, &mut stdin).await;
        }
    };
    let output = tokio::join!(child.wait_with_output(), feed).0?;
    let status = output.status.code().unwrap_or(-1);
    let reply = Reply { status, stdout: output.stdout, stderr: output.stderr };
    trace_exchange(NAME, &[script], Some(std::slice::from_ref(&reply)), start);
    Ok(reply)
}
