//! The steps of a history.
//!
//! A step names no absolute sequence, so it keeps its sense when others are removed: in a header or
//! a body, `~N` stands for the stream's next sequence less the digit N.

use serde_json::Value;

use crate::Stop;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct History {
    /// The config of the stream, which is called `S`.
    pub(super) config: Value,
    pub(super) steps: Vec<Step>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Step {
    Publish {
        subject: &'static str,
        headers: Vec<String>,
        body: String,
    },
    Delete(Value),
    Purge(Value),
    Get(Value),
    DirectGet(Value),
    /// Fields to change in the stream's config.
    Update(Value),
    CreateConsumer {
        name: &'static str,
        config: Value,
    },
    /// This and the steps below take the `consumer`-th of those that exist, counting round.
    DeleteConsumer {
        consumer: usize,
    },
    Pull {
        consumer: usize,
        batch: usize,
    },
    /// Answers the `pick`-th of the deliveries that are still open, counting round.
    Ack {
        pick: usize,
        body: &'static str,
    },
    /// Of the server under test only.
    Restart(Stop),
}

/// `text` with every `~N` made a number, given the stream's `last` sequence. In JSON it is written
/// as a string, and loses its quotes here.
pub(super) fn resolve(text: &str, last: u64) -> String {
    (0..10).fold(text.to_owned(), |text, back| {
        let sequence = (last + 1).saturating_sub(back).to_string();
        text.replace(&format!("\"~{back}\""), &sequence).replace(&format!("~{back}"), &sequence)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_sequences_count_back_from_the_next_and_stop_at_zero() {
        assert_eq!(resolve(r#"{"seq":"~0"} ~1 ~9"#, 5), r#"{"seq":6} 5 0"#);
    }
}
