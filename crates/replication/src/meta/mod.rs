//! The cluster's catalog: which streams and servers there are, and which server has which replica.
//!
//! It is a fold over the committed part of one Raft log, which every server has. Each server's
//! [`Council`] is a state machine on the pool that never waits for the network.
//!
//! | Files | Job |
//! |---|---|
//! | `record`, `catalog`, `ledger` | What the log holds, what that adds up to, and this server's replica of it |
//! | `beacon`, `formation`, `membership` | Who is alive, and how they come to share one group |
//! | `dispatch` | Which server answers a request |
//! | `chair`, `placement` | The leader's decisions |
//! | `survey`, `witness`, `message` | Gathering an answer from other servers |
//! | `replicas`, `usage`, `balance` | Making this server's replicas, limits and leaderships match |
//! | `council`, `post`, `health` | The step, its queue, and what it shows |

mod balance;
mod beacon;
mod catalog;
mod chair;
mod council;
mod dispatch;
mod formation;
mod health;
mod ledger;
mod membership;
mod message;
mod options;
mod placement;
mod post;
mod record;
mod replicas;
mod survey;
#[cfg(test)]
mod tests;
mod usage;
mod witness;

pub(crate) use council::Council;
pub use options::ClusterOptions;
pub(crate) use post::Post;
