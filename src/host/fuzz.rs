//! Properties of the journal, and of the formats that are both read and written on a host.

use proptest::prelude::*;
use proptest::sample::Index;

use super::files::RemotePath;
use super::fstab::Entry;
use super::images::ImageName;
use super::journal::Journal;
use super::packages::{Format, Spec};
use super::units::UnitName;
use crate::fuzz::{check, text_like, text_of};

const JOURNAL: &str = include_str!("../../tests/formats/journal-1.jsonl");

#[test]
fn a_damaged_journal_is_read_unless_it_claims_to_be_newer() {
    let lines: Vec<&str> = JOURNAL.split_inclusive('\n').collect();
    let samples: Vec<String> = lines.chunks(4).map(<[&str]>::concat).collect();
    check(500, text_like(&samples), |journal| {
        prop_assert!(Journal::read(&journal).err().is_none_or(|why| why.contains("newer")));
        Ok(())
    });
}

#[test]
fn a_torn_line_counts_for_nothing_wherever_it_stands() {
    let lines: Vec<&str> = JOURNAL.split_inclusive('\n').collect();
    let whole = format!("{:?}", Journal::read(JOURNAL));
    check(50, any::<[Index; 3]>(), |[line, cut, at]| {
        let line = line.get(&lines);
        let torn = format!("{}\n", &line[..cut.index(line.trim_end().len().max(1))]);
        let mut journal = lines.clone();
        journal.insert(at.index(lines.len() + 1), &torn);
        prop_assert_eq!(&format!("{:?}", Journal::read(&journal.concat())), &whole);
        Ok(())
    });
}

#[test]
fn a_line_of_fstab_reads_back_as_it_was_written() {
    let field = || text_of("a|/| |\t|\n|\\|040|134|é|#|,").prop_map(|text| format!("x{text}"));
    check(500, (field(), field(), field(), any::<u32>()), |(source, point, options, pass)| {
        let line =
            Entry { source, point: point.clone(), kind: "xfs".into(), options, dump: 0, pass };
        let read = Entry::parse(&line.to_string()).unwrap();
        prop_assert_eq!((&read.point, read.to_string()), (&point, line.to_string()));
        Ok(())
    });
}

#[test]
fn a_name_that_is_taken_is_taken_again_as_it_is_spelt_out() {
    let samples = [
        "registry.test:5000/a/b:1.2",
        "a@sha256:0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f",
        "getty@tty1.service",
        "kubelet>=1:1.34.3-1.1",
        "origin-node-3.11.*",
        "~/a/../b/",
    ];
    check(1000, text_like(&samples), |text| {
        if let Ok(name) = ImageName::parse(&text) {
            prop_assert_eq!(ImageName::parse(name.as_str()), Ok(name));
        }
        if let Ok(name) = UnitName::parse(&text) {
            prop_assert_eq!(UnitName::parse(name.as_str()), Ok(name));
        }
        if let Ok(path) = RemotePath::parse(&text) {
            let expanded = path.expand("/root");
            prop_assert!(expanded.starts_with('/') || expanded == text && text.len() > 1);
        }
        for spec in [Format::Deb, Format::Rpm].iter().flat_map(|it| Spec::parse(*it, &text)) {
            prop_assert!(!spec.name.starts_with('-') && !spec.name.contains(char::is_whitespace));
        }
        Ok(())
    });
}
