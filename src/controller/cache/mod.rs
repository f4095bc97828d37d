//! The controller's side of the cache. It decides what each pod may do there, and fetches the archives of actions.

mod archives;
mod grants;
mod job_tokens;
mod signing;
#[cfg(test)]
mod tests;

pub use self::{archives::Archives, grants::Grants, signing::GrantSigner};
