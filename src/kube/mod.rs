//! Everything that enlist knows about Kubernetes.

pub mod actions;
pub mod api;
pub mod distribution;
pub mod doctor;
pub mod drain;
pub mod gateway;
pub mod health;
pub mod info;
pub mod join_token;
pub mod membership;
pub mod modules;
pub mod proof;
pub mod standing;
pub mod token;
