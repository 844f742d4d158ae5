//! The order of versions, as dpkg and rpm each define it.

use std::cmp::Ordering;

use super::Format;

/// Splits `[epoch:]upstream[-release]`.
pub(super) fn split(version: &str) -> (Option<&str>, &str, Option<&str>) {
    let (epoch, rest) = version.split_once(':').map_or((None, version), |(e, r)| (Some(e), r));
    let (upstream, release) = rest.rsplit_once('-').map_or((rest, None), |(u, r)| (u, Some(r)));
    (epoch, upstream, release)
}

/// An epoch or a release that `wanted` leaves out is not compared.
pub(super) fn compare(format: Format, installed: &str, wanted: &str) -> Ordering {
    let order = |left: &str, right: &str| match format {
        Format::Deb => deb_order(left, right),
        Format::Rpm => rpm_pieces(left).cmp(&rpm_pieces(right)),
    };
    let ((epoch, upstream, release), wanted) = (split(installed), split(wanted));
    let optional = |had: Option<&str>, wanted: Option<&str>| {
        wanted.map_or(Ordering::Equal, |wanted| order(had.unwrap_or("0"), wanted))
    };
    optional(epoch, wanted.0).then(order(upstream, wanted.1)).then(optional(release, wanted.2))
}

fn take<'a>(text: &mut &'a str, belongs: impl Fn(char) -> bool) -> &'a str {
    let (taken, rest) = text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()));
    *text = rest;
    taken
}

/// Takes digits of any length, and returns them in a form that sorts as the number does.
fn take_number<'a>(text: &mut &'a str) -> (usize, &'a str) {
    let digits = take(text, |c| c.is_ascii_digit()).trim_start_matches('0');
    (digits.len(), digits)
}

fn deb_order(mut left: &str, mut right: &str) -> Ordering {
    const END: u32 = 1;
    let weight = |c: char| match c {
        '~' => 0,
        c if c.is_ascii_alphabetic() => u32::from(c),
        c => u32::from(c) + 256,
    };
    let letters = |text: &mut &str| -> Vec<u32> {
        take(text, |c| !c.is_ascii_digit()).chars().map(weight).chain([END]).collect()
    };
    while !left.is_empty() || !right.is_empty() {
        let order = letters(&mut left).cmp(&letters(&mut right));
        let order = order.then(take_number(&mut left).cmp(&take_number(&mut right)));
        if order.is_ne() {
            return order;
        }
    }
    Ordering::Equal
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Piece<'a> {
    Tilde,
    End,
    Caret,
    Letters(&'a str),
    Number((usize, &'a str)),
}

fn rpm_pieces(mut text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some(first) = text.chars().next() {
        if first.is_ascii_digit() {
            pieces.push(Piece::Number(take_number(&mut text)));
        } else if first.is_ascii_alphabetic() {
            pieces.push(Piece::Letters(take(&mut text, |c| c.is_ascii_alphabetic())));
        } else {
            text = &text[first.len_utf8()..];
            pieces.extend((first == '~').then_some(Piece::Tilde));
            pieces.extend((first == '^').then_some(Piece::Caret));
        }
    }
    pieces.push(Piece::End);
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_rise_in_each_format_s_own_order() {
        let deb =
            ["1.0~rc1-1", "1.0-1", "1.0-2", "1.0a-1", "1.0+b-1", "1.9-1", "1.10-1", "1:0.1-1"];
        let rpm = ["1.0~rc1-1", "1.0-1", "1.0^g-1", "1.0.a-1", "1.0.1-1", "1.10-1", "1:0.1-1"];
        for (format, rising) in [(Format::Deb, &deb[..]), (Format::Rpm, &rpm[..])] {
            for pair in rising.windows(2) {
                assert_eq!(compare(format, pair[0], pair[1]), Ordering::Less, "{pair:?}");
            }
        }
        assert_eq!(compare(Format::Rpm, "2:1.13.1-75.el7", "1.13.01"), Ordering::Equal);
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::{check, text_like};

    #[test]
    fn the_order_is_the_same_from_either_side() {
        let version = || text_like(&["1:1.34.3~rc1-1.1", "2:3.11.0^git1-62.el7", "0:7.88.1-10+b2"]);
        check(500, (version(), version()), |(a, b)| {
            // What the wanted version leaves out is not compared.
            let is_whole = |text| matches!(split(text), (Some(_), _, Some(_)));
            for format in [Format::Deb, Format::Rpm] {
                prop_assert!(compare(format, &a, &a).is_eq());
                let is_mirrored = compare(format, &a, &b) == compare(format, &b, &a).reverse();
                prop_assert!(is_mirrored || !is_whole(&a) || !is_whole(&b));
            }
            Ok(())
        });
    }
}
