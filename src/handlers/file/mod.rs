//! Handlers for files.

pub mod cache_settings;
pub mod close;
pub mod commits;
pub mod eligibility;
pub mod flush;
pub mod fork;
pub mod freshness;
pub mod group_conversion;
pub mod metadata_cache;
pub mod open;
