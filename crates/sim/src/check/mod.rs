//! The checkers. They know what clients were told and what replicas hold, and none of the product.

pub(crate) mod keys;
pub(crate) mod ledger;
pub(crate) mod replicas;
pub(crate) mod runs;
