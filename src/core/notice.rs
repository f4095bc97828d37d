//! The content of a Kubernetes Event.

use paddock_api::Explanation;

#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    Normal(Explanation),
    Warning(Explanation),
}
