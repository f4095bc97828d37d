//! The decisions that concern many pools at once: the shares of a quota, and the waves of a class's edit.

pub mod allocation;
#[cfg(test)]
mod allocation_tests;
pub mod claim;
pub mod class_choice;
mod ledger;
pub mod report;
pub mod resource_quota;
pub mod waves;
