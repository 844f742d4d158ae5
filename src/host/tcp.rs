//! Tests whether a host can open a TCP connection, with whichever program it has for that, and
//! whether it listens for one.

use crate::remote::Script;
use crate::sh;

/// The status of [`tcp_connect`] on a host that has no suitable program.
pub const CANNOT_TRY: i32 = 3;

/// Exits with 0 if the connection opens in time, with 1 if not, or with [`CANNOT_TRY`]. It sends
/// no data, and says on stderr what went wrong.
pub fn tcp_connect(host: &str, port: u16, seconds: u32) -> Script {
    let host = host.trim_start_matches('[').trim_end_matches(']');
    // For `timeout`, 0 means no limit.
    let (port, seconds) = (port.to_string(), seconds.max(1).to_string());
    sh! {
        "host=", host, " port=", port, " seconds=", seconds, r#"
has() { command -v "$1" >/dev/null; }
case $host in ''|-*) echo "'$host' is no host name" >&2; exit 1;; esac
if has bash; then set -- bash -c 'exec 3<>"/dev/tcp/$0/$1"' "$host" "$port"
elif has busybox && busybox nc --help 2>&1 | grep -q -e '-e PROG'; then
set -- busybox nc "$host" "$port" -e true
elif has nc; then set -- nc -z "$host" "$port"
elif has perl; then
set -- perl -MIO::Socket::IP -e 'IO::Socket::IP->new(PeerHost => shift, PeerPort => shift) or die "$@\n"' "$host" "$port"
else echo 'trying a port needs bash, nc or perl on the host' >&2; exit "#, CANNOT_TRY.to_string(),
        r#"; fi
timeout "$seconds" "$@" && exit
case $? in 124|143) echo "no answer within $seconds s" >&2;; esac
exit 1"#,
    }
}

/// Succeeds if something on the host listens on the port.
pub fn listens_on(port: u16) -> Script {
    sh!("grep -qs ", format!(":{port:04X} [0-9A-F:]* 0A "), " /proc/net/tcp /proc/net/tcp6")
}
