//! Everything that enlist knows about Kubernetes.

pub mod actions;
pub mod api;
pub mod cluster;
pub mod distribution;
pub mod doctor;
pub mod drain;
pub mod endpoint;
pub mod etcd;
pub mod faults;
pub mod gateway;
pub mod health;
pub mod hosts;
pub mod join_token;
pub mod matching;
pub mod membership;
pub mod modules;
pub mod node_name;
mod pod_network;
pub mod proof;
pub mod route;
mod serving;
pub mod static_pods;
pub mod survey;
mod system;
pub mod token;
pub mod version;
