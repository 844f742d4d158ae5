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

#[test]
fn a_collector_that_runs_on_demand_gives_only_its_own_facts() {
    let sample = "\u{1e}/proc/cmdline\nro a=1 a=2\n\u{1e}proc\nMemTotal: 9999 kB\nprocessor : 0\n\u{1e}chassis_type\n23\n\
        \u{1e}/etc/lsb-release\nDISTRIB_RELEASE=22.04\n\u{1e}/a.fact\n[DEFAULT]\nb=1\n[a]\nc: 2\n  3\n";
    for on_demand::OnDemand { collector, .. } in on_demand::ON_DEMAND {
        check(100, bytes_like(&[sample]), |said| {
            let facts = (collector.parse)(&Reply::success(said), &Identity::default());
            prop_assert!(facts.keys().all(|name| collector.facts.contains(&&**name)));
            Ok(())
        });
    }
}
