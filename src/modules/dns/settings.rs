//! Resolver settings, and the lines of a resolv.conf that hold them.

use std::net::IpAddr;

use indexmap::IndexSet;

/// The C library reads no more than this many name servers.
pub const MAX_SERVERS: usize = 3;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Settings {
    pub servers: Vec<String>,
    pub search: Vec<String>,
    pub options: Vec<String>,
}

/// Whether a name server is the host that has these addresses.
pub fn is_this_host<'a>(server: &str, mut addresses: impl Iterator<Item = &'a str>) -> bool {
    server.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        || addresses.any(|own| own == server)
}

fn keyword(line: &str) -> &str {
    line.split(char::is_whitespace).next().unwrap_or_default()
}

impl Settings {
    pub fn parse(text: &str) -> Self {
        let mut settings = Self::default();
        for line in text.lines() {
            let values = line.split_whitespace().skip(1);
            let values = values.take_while(|word| !word.starts_with(['#', ';'])).map(str::to_owned);
            match keyword(line) {
                "nameserver" => settings.servers.extend(values.take(1)),
                "search" | "domain" => settings.search = values.collect(),
                "options" => settings.options.extend(values),
                _ => {}
            }
        }
        settings
    }

    /// Puts these settings before `old`. Search domains and options keep their order if none is new.
    pub fn ahead_of(&self, old: &Self) -> Self {
        let join = |first: &[String], then: &[String]| {
            first.iter().chain(then).cloned().collect::<IndexSet<_>>().into_iter().collect()
        };
        let merge = |wanted: &[String], old: &[String], kept: &[String]| {
            if wanted.iter().all(|item| old.contains(item)) {
                old.into()
            } else {
                join(wanted, kept)
            }
        };
        let name = |option: &String| option.split(':').next().map(str::to_owned);
        let mut other_options = old.options.clone();
        other_options.retain(|other| self.options.iter().all(|ours| name(ours) != name(other)));
        Self {
            servers: join(&self.servers, &old.servers),
            search: merge(&self.search, &old.search, &old.search),
            options: merge(&self.options, &old.options, &other_options),
        }
    }

    /// Returns `text` with these settings. Lines that need no change stay as they are.
    pub fn write_into(&self, text: &str) -> String {
        let old = Self::parse(text);
        let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
        let mut replace = |keywords: &[&str], new: Vec<String>| {
            let is_old = |line: &String| keywords.contains(&keyword(line));
            let at = lines.iter().position(is_old).unwrap_or(lines.len());
            lines.retain(|line| !is_old(line));
            lines.splice(at..at, new);
        };
        if self.search != old.search {
            replace(&["search", "domain"], vec![format!("search {}", self.search.join(" "))]);
        }
        if self.servers != old.servers {
            let line = |server| format!("nameserver {server}");
            replace(&["nameserver"], self.servers.iter().map(line).collect());
        }
        if self.options != old.options {
            replace(&["options"], vec![format!("options {}", self.options.join(" "))]);
        }
        if *self == old { text.to_owned() } else { lines.join("\n") + "\n" }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wanted_settings_come_first_and_other_lines_stay() {
        let old = "# ours\ndomain a.test\nnameserver 10.0.0.1 # old\nnameserver 10.0.0.2\n\
                   options ndots:1 rotate\nsortlist 10.0.0.0";
        let wanted = Settings::parse("nameserver 10.0.0.2\nsearch b.test\noptions ndots:2");
        let new = wanted.ahead_of(&Settings::parse(old)).write_into(old);
        assert_eq!(
            new,
            "# ours\nsearch b.test a.test\nnameserver 10.0.0.2\nnameserver 10.0.0.1\n\
             options ndots:2 rotate\nsortlist 10.0.0.0\n"
        );
        assert_eq!(wanted.ahead_of(&Settings::parse(&new)).write_into(&new), new);
    }
}
