//! Validates values that would otherwise be refused only by a program on the host.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde_json::Value;

use crate::host::dns::Name;
use crate::host::images::ImageName;
use crate::secrets::hide_in_error;

type Checked = Result<(), String>;

/// Checks a string, or each string in a list. An empty string counts as no value.
fn each(value: &Value, noun: &str, is_valid: impl Fn(&str) -> bool) -> Checked {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    match values.iter().filter_map(Value::as_str).find(|text| !text.is_empty() && !is_valid(text)) {
        Some(text) => Err(format!("`{}` is not a valid {noun}", hide_in_error(text))),
        None => Ok(()),
    }
}

/// The host may be a package manager's variable, such as `$releasever`.
fn is_url(text: &str) -> bool {
    let Some((scheme, rest)) = text.split_once(':') else { return false };
    let is_scheme = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
        && scheme.chars().all(|it| it.is_ascii_alphanumeric() || "+-".contains(it));
    if !is_scheme || text.contains(char::is_whitespace) {
        return false;
    }
    if !["http", "https", "ftp", "oci"].contains(&scheme) {
        // apt's transports, such as `mirror+file` and `tor+http`, have their own syntax.
        let others = ["file", "copy", "cdrom", "mirror", "media", "ssh", "s3", "gs"];
        return scheme.contains('+') || others.contains(&scheme);
    }
    let Some(rest) = rest.strip_prefix("//") else { return false };
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let address = authority.rsplit('@').next().unwrap_or_default();
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
        _ => (address, None),
    };
    let is_host = match host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        Some(inside) => inside.split('%').next().is_some_and(|it| it.parse::<Ipv6Addr>().is_ok()),
        None => host.contains('$') || !host.is_ascii() || is_host(host),
    };
    is_host
        && port.is_none_or(|port| port.contains('$') || port.parse::<u16>().is_ok_and(|it| it > 0))
}

fn is_host(text: &str) -> bool {
    let is_numeric = text.chars().all(|it| it.is_ascii_digit() || it == '.');
    text.parse::<IpAddr>().is_ok() || !is_numeric && Name::parse(text).is_ok()
}

pub fn urls(value: &Value) -> Checked {
    each(value, "URL", is_url)
}

/// Checks a parameter that also accepts a path or a name.
pub fn url_if_any(value: &Value) -> Checked {
    each(value, "URL", |text| !text.contains("://") || text.starts_with("file://") || is_url(text))
}

/// `copy` also takes `preserve`.
pub fn mode(value: &Value) -> Checked {
    each(value, "mode, such as \"0644\" or `u=rw,go=r`", |text| {
        text == "preserve" || super::files::Mode::parse(text).is_some()
    })
}

pub fn umask(value: &Value) -> Checked {
    each(value, "umask, such as \"0022\"", |text| {
        u16::from_str_radix(text, 8).is_ok_and(|it| it <= 0o777)
    })
}

/// yum also accepts several URLs in one string, and a variable instead of a URL.
pub fn repository_urls(value: &Value) -> Checked {
    let is_one = |word: &str| word.starts_with('$') || is_url(word);
    each(value, "URL", |text| text.split_whitespace().all(is_one))
}

/// Checks the URL in a line of apt's sources.
pub fn apt_source(value: &Value) -> Checked {
    let line = value.as_str().unwrap_or_default().split('#').next().unwrap_or_default();
    let after_options = line.split_once("] ").filter(|_| !line.contains("cdrom:"));
    let mut words = after_options.map_or(line, |(_, rest)| rest).split_whitespace();
    urls(&words.find(|word| word.contains("://")).into())
}

pub fn addresses(value: &Value) -> Checked {
    each(value, "IP address", |text| text.parse::<IpAddr>().is_ok())
}

/// A subnet that holds every address is refused, since it can only be a mistake.
pub fn subnets(value: &Value) -> Checked {
    each(value, "subnet", |text| text.parse::<ipnet::IpNet>().is_ok_and(|it| it.prefix_len() > 0))
}

pub fn hosts(value: &Value) -> Checked {
    each(value, "host name or IP address", |text| is_host(text.split('%').next().unwrap_or(text)))
}

pub fn port(value: &Value) -> Checked {
    match value.as_i64() {
        Some(number) if !(1..=65535).contains(&number) => {
            Err(format!("{number} is not a valid port; use a number from 1 to 65535"))
        }
        _ => Ok(()),
    }
}

/// iptables also takes a host's name, a short address such as `10/8`, a netmask, a list, and `!`.
pub fn iptables_addresses(value: &Value) -> Checked {
    let is_one = |text: &str| {
        let (address, mask) =
            text.split_once('/').map_or((text, None), |(a, mask)| (a, Some(mask)));
        let is_short = address.split('.').count() < 4
            && address.split('.').all(|part| part.parse::<u8>().is_ok());
        let bits = if address.parse::<Ipv4Addr>().is_ok() || is_short { 32 } else { 128 };
        let is_mask = |mask: &str| {
            mask.parse::<IpAddr>().is_ok() || mask.parse::<u8>().is_ok_and(|it| it <= bits)
        };
        (is_short || is_host(address)) && mask.is_none_or(is_mask)
    };
    each(value, "address or subnet", |text| {
        text.trim_start_matches('!').split(',').map(str::trim).all(is_one)
    })
}

/// iptables also takes a service's name, a range that is open at one end, and `!`.
pub fn iptables_ports(value: &Value) -> Checked {
    let is_end = |end: &str| {
        end.is_empty()
            || end.parse::<u16>().is_ok()
            || end.contains(|it: char| it.is_ascii_alphabetic())
    };
    each(value, "port or range of ports", |text| {
        text.trim_start_matches('!').trim().split([':', '-', ',']).all(is_end)
    })
}

pub fn images(value: &Value) -> Checked {
    each(value, "image name", |text| ImageName::parse(text).is_ok())
}

pub fn socket(value: &Value) -> Checked {
    each(value, "socket, such as unix:///run/containerd/containerd.sock", |text| {
        text.strip_prefix("unix://").unwrap_or(text).starts_with('/')
    })
}

pub fn namespaced_names(value: &Value) -> Checked {
    each(value, "`namespace/name`", |text| {
        text.split_once('/').is_some_and(|(space, name)| is_host(space) && !name.is_empty())
    })
}

/// Checks a version, or a range of versions such as `>=1.2 <2 || 3.x`.
pub fn chart_version(value: &Value) -> Checked {
    let is_one = |word: &str| {
        let version = word.trim_start_matches(['<', '>', '=', '!', '~', '^', 'v']);
        let numbers = version.split(['-', '+']).next().unwrap_or_default();
        let is_number = |part: &str| part.parse::<u64>().is_ok() || ["x", "X", "*"].contains(&part);
        numbers.is_empty() || numbers.split('.').count() <= 3 && numbers.split('.').all(is_number)
    };
    each(value, "chart version", |text| text.split([' ', ',', '|']).all(is_one))
}

/// Checks a map from the names of a program's flags to their values.
pub fn flags(value: &Value) -> Checked {
    for (name, value) in value.as_object().into_iter().flatten() {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_".contains(it);
        if name.trim_start_matches('-').is_empty() || !name.chars().all(is_plain) {
            return Err(format!("`{}` is not a valid flag name", hide_in_error(name)));
        }
        if value.is_array() || value.is_object() {
            return Err(format!("the flag `{name}` takes one value, not a list or a map"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::modules::param::Check;

    #[test]
    fn each_format_takes_what_its_program_takes_and_refuses_the_rest() {
        let cases: [(Check, &[&str], &[&str]); 6] = [
            (
                urls,
                &["http://a:b@[::1]:8/x?y", "https://$host/$(ARCH)", "file:///a", "mirror+file:/a"],
                &["a.test/x", "htp://a/", "http:/a", "http://", "http://a:99999/", "http://a b/"],
            ),
            (
                apt_source,
                &["deb [arch=amd64] http://a.test/ ./", "deb file:/srv ./"],
                &["deb [trusted=yes] htps://a.test/ ./"],
            ),
            (
                iptables_addresses,
                &["10/8", "! 10.0.0.0/255.0.0.0", "a.test,::1/128", "0.0.0.0/0"],
                &["10.0.0.0/33", "10.0.0.256", "a b"],
            ),
            (iptables_ports, &["ssh", "!22", "1024:", "80:90"], &["65536", "1:70000"]),
            (
                chart_version,
                &["v1.2.3-rc.1+b", ">= 1.2, <2 || 3.x", "1 - 2"],
                &["latest", "1.2.3.4"],
            ),
            (socket, &["unix:///run/a.sock", "/run/a.sock"], &["run/a.sock", "unix://run/a"]),
        ];
        for (check, valid, invalid) in cases {
            for text in valid {
                assert_eq!(check(&(*text).into()), Ok(()), "{text}");
            }
            for text in invalid {
                assert!(check(&(*text).into()).is_err(), "{text}");
            }
        }
    }
}
