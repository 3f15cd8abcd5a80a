//! NATS subjects and filters, validated, and an index that matches them. No I/O and no runtime.
//!
//! A subject is tokens joined by dots, such as `orders.eu.created`. A filter may also hold the
//! tokens `*`, which matches any one token, and a final `>`, which matches one or more.
//!
//! | Type | Use |
//! |---|---|
//! | [`Subject`] | Where a message is sent |
//! | [`Filter`] | A set of subjects, with subset and overlap tests |
//! | [`Index`] | Many subscriptions, found by subject |
//! | [`FilterMap`] | One value per filter, found by subject; what `Index` is built on |
//! | [`SubjectMap`] | One value per subject, found by subject or by filter; compact |
//! | [`Transform`] | Rewrites the subjects that match a filter |
//!
//! ```
//! use gnatwire_subject::{Filter, Index};
//!
//! let mut index = Index::new();
//! index.insert(&Filter::new("orders.*.created")?, "billing");
//! let audit = index.insert(&Filter::new("orders.>")?, "audit");
//!
//! assert_eq!(index.matches("orders.eu.created").count(), 2);
//! index.remove(audit);
//! assert_eq!(index.matches("orders.eu.created").collect::<Vec<_>>(), [&"billing"]);
//! # Ok::<(), gnatwire_subject::SubjectError>(())
//! ```

mod filter;
mod filter_map;
mod index;
mod likeness;
mod subject;
mod subject_map;
mod syntax;
mod text;
mod transform;

pub use filter::{Filter, ToFilter};
pub use filter_map::{FilterMap, Matches};
pub use index::{Index, SubscriptionId};
#[doc(hidden)]
pub use likeness::Likeness;
pub use subject::{Subject, ToSubject};
pub use subject_map::SubjectMap;
pub use syntax::{SubjectError, SubjectErrorKind};
pub use transform::{Transform, TransformError};
