//! Scenarios on the real cluster, through the shipped image, manifests and RBAC. `make scenarios`
//! runs them.
//!
//! They use Paddock as its users do, and link none of its code.

#![allow(clippy::unwrap_used)]

mod admission;
mod auto_warm;
mod bad_neighbours;
mod budget;
mod buildkite;
mod buildkite_step_pods;
mod cache;
mod cache_outages;
mod cache_warming;
mod catch_up;
mod chaos;
mod classes;
mod cli;
mod container_jobs;
mod controller;
mod credentials;
mod deletion;
mod demand;
mod disruption;
mod docker;
mod flood;
mod generated_templates;
mod healing;
mod holds;
mod images;
mod import;
mod install;
mod isolation;
mod managed_clusters;
mod migration;
mod monitoring;
mod network;
mod notifications;
mod ownership;
mod quotas;
mod ramp;
mod records;
mod registration;
mod registry;
mod replay;
mod reruns;
mod restore;
mod rollout;
mod runner;
mod scale_set_protocol;
mod serving;
mod several_nodes;
mod simulated;
mod support;
mod task_sources;
mod tasks;
mod tasks_elsewhere;
mod templates;
mod tenancy;
mod unwell_pods;
mod upgrade;
mod usage;
mod validation;
mod workspaces;
