//! The distributions of Kubernetes that enlist can add nodes to.

pub mod okd3;
