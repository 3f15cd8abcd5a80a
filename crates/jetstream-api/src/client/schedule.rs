//! Messages that a stream makes later, or again and again.

use std::time::Duration;

use jiff::Timestamp;

use super::Publish;
use crate::{DurationText, header};

/// When a stream that has `allow_msg_schedules` is to copy a message, and to which of its subjects.
/// A subject holds one schedule: the next replaces it, and to purge the subject ends it.
///
/// ```
/// use gnatwire_jetstream_api::client::{Publish, Schedule};
/// # use gnatwire_jetstream_api::{ConsumerConfig, StreamConfig};
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/client/doctest.rs"));
/// # fn main() { with_jetstream!(jetstream, {
///
/// let jobs = StreamConfig::new("JOBS").subjects(["jobs.>"]).allow_msg_schedules(true);
/// let jobs = jetstream.create_stream(jobs).await?;
/// let soon = gnatwire_jetstream_api::Timestamp::now() + std::time::Duration::from_millis(20);
/// let reminder = Publish::new("call back").schedule(Schedule::at(soon, "jobs.due"));
/// jetstream.send_publish("jobs.later.17", reminder).await?.await?;
///
/// let due = jobs.create_consumer(ConsumerConfig::durable("due").filter_subject("jobs.due")).await?;
/// assert_eq!(due.messages().await?.next().await.unwrap()?.payload, "call back");
/// # }) }
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Schedule(Vec<(&'static str, String)>);

impl Schedule {
    fn new(pattern: String, target: impl Into<String>) -> Self {
        Self(vec![(header::SCHEDULE, pattern), (header::SCHEDULE_TARGET, target.into())])
    }

    fn with(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.0.push((name, value.into()));
        self
    }

    /// Once, at `time`, or now if that has passed.
    pub fn at(time: Timestamp, target: impl Into<String>) -> Self {
        Self::new(format!("@at {time}"), target)
    }

    /// After each `interval`, which is a second at least.
    pub fn every(interval: Duration, target: impl Into<String>) -> Self {
        Self::new(format!("@every {}", DurationText(interval)), target)
    }

    /// As a cron `pattern` says: six fields from seconds to weekdays, or a name such as `@hourly`.
    pub fn cron(pattern: impl Into<String>, target: impl Into<String>) -> Self {
        Self::new(pattern.into(), target)
    }

    /// Reads the cron pattern in a zone such as `Europe/Oslo`, in place of UTC.
    pub fn time_zone(self, name: impl Into<String>) -> Self {
        self.with(header::SCHEDULE_TIME_ZONE, name)
    }

    /// Copies the last message on `subject`, if there is one, in place of the schedule's own.
    pub fn source(self, subject: impl Into<String>) -> Self {
        self.with(header::SCHEDULE_SOURCE, subject)
    }

    /// Gives each copy a lifetime. The stream needs `allow_msg_ttl`.
    pub fn ttl(self, ttl: Duration) -> Self {
        self.with(header::SCHEDULE_TTL, DurationText(ttl).to_string())
    }

    /// Has each copy replace the earlier messages on the target.
    pub fn rollup(self) -> Self {
        self.with(header::SCHEDULE_ROLLUP, "sub")
    }
}

impl Publish {
    /// Makes it a schedule.
    pub fn schedule(self, schedule: Schedule) -> Self {
        schedule.0.into_iter().fold(self, |publish, (name, value)| publish.instruct(name, value))
    }

    /// Ends the schedule on another `subject`, if and only if this message is stored.
    ///
    /// ```
    /// use gnatwire_jetstream_api::client::{Publish, Schedule};
    /// # use gnatwire_jetstream_api::StreamConfig;
    /// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/client/doctest.rs"));
    /// # fn main() { with_jetstream!(jetstream, {
    /// # let jobs = StreamConfig::new("JOBS").subjects(["jobs.>"]).allow_msg_schedules(true);
    /// # let jobs = jetstream.create_stream(jobs).await?;
    ///
    /// let daily = Schedule::cron("0 0 9 * * *", "jobs.due").time_zone("UTC");
    /// jetstream.send_publish("jobs.daily", Publish::new("chase").schedule(daily)).await?.await?;
    /// let stored = jobs.get_last_message("jobs.daily").await?.unwrap();
    /// assert_eq!(stored.headers.get("Nats-Schedule-Time-Zone"), Some("UTC"));
    ///
    /// jetstream.send_publish("jobs.done", Publish::new("paid").ends_schedule("jobs.daily")).await?.await?;
    /// assert!(jobs.get_last_message("jobs.daily").await?.is_none());
    /// # }) }
    /// ```
    pub fn ends_schedule(self, subject: impl Into<String>) -> Self {
        self.instruct(header::SCHEDULER, subject.into())
            .instruct(header::SCHEDULE_NEXT, "purge".into())
    }
}
