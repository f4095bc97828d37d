//! GitHub's ways of registering a runner, and the account that they share.

mod account;
mod jit;
mod rerun;
mod scale_set;
mod set_ownership;
mod token;
mod token_secret;

pub use self::{
    account::{CredentialRef, GithubAccount, Shared},
    jit::Jit,
    scale_set::ScaleSet,
    token::Token,
};
