//! Runnable examples of gnatwire.
