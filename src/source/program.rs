//! Runs one of the user's programs that prints an input, and stops it if it exceeds a limit.

use std::fs::File;
use std::io;
use std::process::{Child, ExitStatus};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::inputs;
use crate::limits;

pub struct Bounds<'a> {
    /// The limit for each of the two output streams.
    pub bytes: u64,
    pub time: Option<Duration>,
    /// The file that receives standard error, unless that goes to the terminal.
    pub stderr_file: Option<&'a File>,
}

/// Waits for a child whose standard output is piped, and returns its exit status and output.
pub fn finish(mut child: Child, bounds: &Bounds<'_>) -> io::Result<(ExitStatus, Vec<u8>)> {
    watch(&mut child, bounds).inspect_err(|_| {
        // The child may already have exited.
        let _ = child.kill().and_then(|()| child.wait());
    })
}

fn watch(child: &mut Child, bounds: &Bounds<'_>) -> io::Result<(ExitStatus, Vec<u8>)> {
    const PAUSE: Duration = Duration::from_millis(1);
    let (stdout, max_bytes) = (child.stdout.take(), bounds.bytes);
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        sender.send(stdout.map_or(Ok(Vec::new()), |stdout| inputs::read_at_most(stdout, max_bytes)))
    })?;
    let (start, mut printed) = (Instant::now(), None);
    loop {
        if printed.is_none() {
            printed = receiver.recv_timeout(10 * PAUSE).ok().transpose()?;
        } else if let Some(status) = child.try_wait()? {
            return Ok((status, printed.unwrap_or_default()));
        } else {
            std::thread::sleep(PAUSE);
        }
        if bounds
            .stderr_file
            .map(File::metadata)
            .transpose()?
            .is_some_and(|it| it.len() > max_bytes)
        {
            let limit = limits::size(max_bytes);
            return Err(io::Error::other(format!(
                "its standard error exceeds the limit of {limit}"
            )));
        }
        if let Some(limit) = bounds.time.filter(|limit| start.elapsed() > *limit) {
            let limit = limit.as_secs();
            return Err(io::Error::other(format!(
                "it did not finish within the limit of {limit} s"
            )));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_program_that_never_ends_is_stopped_whether_or_not_it_closes_its_output() {
        for script in ["exec sleep 600", "exec sleep 600 >&-"] {
            let child = Command::new("sh").args(["-c", script]).stdout(Stdio::piped()).spawn();
            let time = Some(Duration::from_millis(100));
            let ended = finish(child.unwrap(), &Bounds { bytes: 9, time, stderr_file: None });
            assert!(ended.unwrap_err().to_string().contains("did not finish"));
        }
    }
}
