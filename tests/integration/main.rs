//! Tests of the `enlist` binary. All but `offline` start real hosts in the lab, and need root.
//!
//! Those in a `slow` module run only under `make test-all`.

mod support;

mod access;
mod accounts;
mod addons;
mod approval;
mod differential;
mod dns;
mod doctor;
mod drain;
mod drift;
mod edge;
mod engine;
mod facts;
mod faults;
mod files;
mod firewall;
mod fleets;
mod gpu;
mod host_settings;
mod infra;
mod inventories;
mod journal;
mod keywords;
mod library;
mod limits;
mod manual;
mod objects;
mod offline;
mod okd;
mod other_writers;
mod packages;
mod plans;
mod proof;
mod property;
mod reach;
mod readiness;
mod reference;
mod removal;
mod restricted;
mod runtime;
mod saved_plans;
mod scaleup;
mod schemas;
mod script;
mod secrets;
mod services;
mod settings;
mod snapshots;
mod structure;
mod terminal;
mod tracing;
mod undoing;
mod views;
