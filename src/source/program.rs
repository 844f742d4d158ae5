//! Runs a program of the operator's that prints an input, and stops it at a limit.

use std::fs::File;
use std::io;
use std::process::{Child, ExitStatus};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::inputs;
use crate::limits;

pub struct Bounds<'a> {
    /// For each stream.
    pub bytes: u64,
    pub time: Option<Duration>,
    /// Where its standard error goes, unless that is the terminal.
    pub complaints: Option<&'a File>,
}

/// How a child with a piped standard output ends, and what it has printed.
pub fn finish(mut child: Child, bounds: &Bounds<'_>) -> io::Result<(ExitStatus, Vec<u8>)> {
    watch(&mut child, bounds).inspect_err(|_| {
        // It may have ended by itself.
        let _ = child.kill().and_then(|()| child.wait());
    })
}

fn watch(child: &mut Child, bounds: &Bounds<'_>) -> io::Result<(ExitStatus, Vec<u8>)> {
    const PAUSE: Duration = Duration::from_millis(1);
    let (stdout, most) = (child.stdout.take(), bounds.bytes);
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        sender.send(stdout.map_or(Ok(Vec::new()), |stdout| inputs::read_at_most(stdout, most)))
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
        if bounds.complaints.map(File::metadata).transpose()?.is_some_and(|it| it.len() > most) {
            let limit = limits::size(most);
            return Err(io::Error::other(format!("its messages are past the limit of {limit}")));
        }
        if let Some(limit) = bounds.time.filter(|limit| start.elapsed() > *limit) {
            let limit = limit.as_secs();
            return Err(io::Error::other(format!(
                "it has not ended within the limit of {limit} s"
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
            let ended = finish(child.unwrap(), &Bounds { bytes: 9, time, complaints: None });
            assert!(ended.unwrap_err().to_string().contains("has not ended"));
        }
    }
}
