//! A deterministic simulator for replicated JetStream.
//!
//! It runs the real broker, store, stream and replication code of three or five servers in one
//! thread, on a simulated clock, network and disk. A seed decides everything, so any run can be
//! played again. `docs/simulation.md` in the repository says what is tried and what is checked.
//!
//! ```
//! use gnatwire_sim::Simulator;
//!
//! let (first, again) = (Simulator::default().run(1)?, Simulator::default().run(1)?);
//! assert_eq!(first, again);
//! # Ok::<(), gnatwire_sim::Failure>(())
//! ```
//!
//! | Part | Job |
//! |---|---|
//! | `world` | Machines, their processes, the network, and the order of events |
//! | `script`, `client` | `async` scripts in simulated time, and their requests |
//! | `plan`, `story` | What a seed stands for, and the course of its run |
//! | `workload`, `faults` | The scripts of clients, and of all that goes wrong |
//! | `check` | The checkers |
//! | `cases` | Fixed scripts for known faults |

mod cases;
mod check;
mod client;
mod faults;
mod plan;
mod script;
mod simulator;
mod story;
mod trace;
mod workload;
mod world;

pub use cases::Case;
pub use gnatwire_replication::Planted;
pub use simulator::{Failure, Simulator, Summary, regressions};
pub use trace::Detail;
