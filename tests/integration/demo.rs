//! What `make demo` shows, and the manual's quotations of it.

mod slow {
    use crate::scaleup::{DEMO_INVENTORY, transcript};
    use crate::support::Lab;

    #[test]
    fn the_demo_proves_two_nodes_with_every_check() {
        let lab = Lab::real_cluster(&[], &[]);
        lab.control("tower", &["tower"]);
        lab.control("full", &["node1", "node2"]);
        lab.write("inventory.toml", DEMO_INVENTORY);

        let plan = lab.enlist("plan").succeeds();
        assert!(plan.stdout.lines().count() <= 100, "{plan}");
        let scale_up = lab.enlist("scaleup --yes").succeeds().never_says("not checked");
        assert_eq!(lab.ready_nodes(), "cp1 node1 node2");

        let mut transcript = transcript(&lab);
        transcript.add("plan -i inventory.toml", &plan);
        transcript.add("scaleup -i inventory.toml --yes", &scale_up);
        transcript.assert_matches("the_demo");
    }
}
