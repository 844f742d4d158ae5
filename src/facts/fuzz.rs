//! Whatever a host prints, a collector returns only the facts that it declares.

use proptest::prelude::*;

use super::*;
use crate::fuzz::{bytes_like, check, host_samples};

#[test]
fn a_collector_gives_only_its_own_facts() {
    let (samples, me) = (host_samples("facts"), Identity::default());
    for (collector, _) in COLLECTORS {
        let (_, sample) = samples.iter().find(|(name, _)| *name == collector.name).unwrap();
        assert!(!(collector.parse)(&Reply::success(sample.clone()), &me).is_empty());
        check(150, bytes_like(&[sample]), |said| {
            for (name, fact) in (collector.parse)(&Reply::success(said), &me) {
                let is_interface = fact["device"].is_string() && !all_names().contains(&&*name);
                prop_assert!(collector.facts.contains(&&*name) || is_interface, "{name}");
            }
            Ok(())
        });
    }
}
