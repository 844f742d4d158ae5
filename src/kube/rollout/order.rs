//! Cuts the nodes of a rollout into batches.

use indexmap::IndexMap;

use crate::kube::overview::NodeState;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Order {
    /// A fault in the work then shows on a worker.
    WorkersFirst,
    ControlPlaneFirst,
}

/// Returns each batch as indexes into `nodes`.
///
/// A node that is out of service already goes first, so that a rollout never takes a second one
/// down beside it. A control-plane host is always alone, and so is the first worker. The other
/// workers go `size` at a time, one zone after another.
pub fn batches(nodes: &[&NodeState], size: usize, order: Order) -> Vec<Vec<usize>> {
    let is_out = |at: &usize| nodes[*at].maintenance.is_some() || nodes[*at].not_ready.is_some();
    let (mut out, rest): (Vec<usize>, Vec<usize>) = (0..nodes.len()).partition(is_out);
    out.sort_by_key(|at| (nodes[*at].maintenance.is_none(), !nodes[*at].is_control_plane));
    let (control_plane, workers): (Vec<usize>, Vec<usize>) =
        rest.into_iter().partition(|at| nodes[*at].is_control_plane);

    let mut zones: IndexMap<Option<&str>, Vec<usize>> = IndexMap::new();
    workers.iter().for_each(|at| zones.entry(nodes[*at].zone()).or_default().push(*at));
    let canary = zones.first_mut().map(|(_, zone)| vec![zone.remove(0)]);
    let others = zones.values().flat_map(|zone| zone.chunks(size.max(1))).map(<[usize]>::to_vec);
    let workers = Vec::from_iter(canary.into_iter().chain(others));

    let singly = |all: Vec<usize>| Vec::from_iter(all.into_iter().map(|at| vec![at]));
    match order {
        Order::WorkersFirst => [singly(out), workers, singly(control_plane)].concat(),
        Order::ControlPlaneFirst => [singly(out), singly(control_plane), workers].concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kube::rollout::Maintenance;

    /// A name's first letter is its zone, and `c` is the control plane. `!` marks an unfinished
    /// node, and `?` one that is not Ready.
    fn cut(names: &str, size: usize, order: Order) -> String {
        let node = |name: &str| NodeState {
            name: name.into(),
            is_control_plane: name.starts_with('c'),
            labels: [("topology.kubernetes.io/zone".into(), name[..1].into())].into(),
            maintenance: name.contains('!').then(Maintenance::default),
            not_ready: name.contains('?').then(String::new),
            ..NodeState::default()
        };
        let nodes = Vec::from_iter(names.split_whitespace().map(node));
        let batch =
            |batch: Vec<usize>| Vec::from_iter(batch.iter().map(|at| &*nodes[*at].name)).join("+");
        Vec::from_iter(batches(&Vec::from_iter(&nodes), size, order).into_iter().map(batch))
            .join(" ")
    }

    #[test]
    fn one_node_goes_first_and_no_batch_spans_zones_or_shares_a_control_plane_host() {
        let all = "c1 c2 a1 b1 a2 b2 a3 a4 b3";
        assert_eq!(cut(all, 2, Order::WorkersFirst), "a1 a2+a3 a4 b1+b2 b3 c1 c2");
        assert_eq!(cut(all, 9, Order::ControlPlaneFirst), "c1 c2 a1 a2+a3+a4 b1+b2+b3");
        assert_eq!(cut("a1 a2? a3 a4! c1! a5", 5, Order::WorkersFirst), "c1! a4! a2? a1 a3+a5");
        assert_eq!(cut("", 1, Order::WorkersFirst), "");
    }
}
