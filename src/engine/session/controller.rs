//! Runs an action on the operator's own machine.

use std::io;
use std::process::Stdio;

use crate::engine::session::access::Stream;
use crate::remote::{Reply, Script};

pub async fn run(script: &Script, input: Option<Stream>) -> io::Result<Reply> {
    let mut child = tokio::process::Command::new("sh")
        .args(["-c", script.as_str()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        // Ctrl-C lets an action finish.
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
    Ok(Reply { status, stdout: output.stdout, stderr: output.stderr })
}
