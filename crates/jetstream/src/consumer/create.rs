//! The API's request to create or update a consumer.

use gnatwire_jetstream_api::advisory::Action;
use gnatwire_jetstream_api::{
    AccountLimits, ApiError, ConsumerAction, ConsumerConfig, ConsumerInfo, ConsumerRequest,
    ErrorCode, Retention, StreamConfig,
};

use super::admin::store_failed;
use super::cursor::Cursor;
use super::limits::{MAX_CONSUMERS, MAX_DIRECT};
use super::machine::{Consumer, Logging, Outlet};
use super::progress::Progress;
use super::settings::Settings;
use super::{Change, Consumers, Id};
use crate::rules;
use crate::turn::{Turn, random_name};

/// A request to create or update a consumer, as it arrived.
#[derive(Debug, Clone, Copy)]
pub(crate) struct CreateConsumer<'a> {
    /// The consumer name in the request's subject.
    pub name: Option<&'a str>,
    /// The filter in the request's subject.
    pub filter: Option<&'a str>,
    /// Whether the subject was `CONSUMER.DURABLE.CREATE`.
    pub durable_subject: bool,
    pub body: &'a ConsumerRequest,
    /// The limits of the stream's account.
    pub limits: &'a AccountLimits,
}

impl CreateConsumer<'_> {
    /// The config, if it agrees with the subject. Permissions are granted on the subject.
    fn config(self, stream: &StreamConfig) -> Result<ConsumerConfig, ErrorCode> {
        let mut config = self.body.config.clone();
        if self.body.stream_name != stream.name {
            return Err(ErrorCode::StreamMismatch);
        }
        match (self.name, config.durable_name.as_deref()) {
            (None, Some(_)) => return Err(ErrorCode::ConsumerEphemeralWithDurableName),
            (_, None) if self.durable_subject => return Err(ErrorCode::ConsumerDurableNameNotSet),
            (Some(name), Some(durable)) if name != durable => {
                return Err(ErrorCode::ConsumerDurableNameNotMatchSubject);
            }
            (Some(name), _) => config.name = Some(name.to_owned()),
            (None, None) => {}
        }
        if self.filter.is_some() && !config.filter_subjects.is_empty() {
            Err(ErrorCode::ConsumerMultipleFiltersNotAllowed)
        } else if self.filter.is_some() && self.filter != config.filter_subject.as_deref() {
            Err(ErrorCode::ConsumerCreateFilterSubjectMismatch)
        } else {
            Ok(config)
        }
    }
}

/// A config that will be logged may not draw on the space that is held back for a full disk.
fn check_room(settings: &Settings, turn: &mut Turn<'_>) -> Result<(), ApiError> {
    let len = serde_json::to_vec(&settings.config).map_or(0, |json| json.len());
    turn.store.check_room(2 * len).map_err(|error| ErrorCode::ConsumerCreate.with(error))
}

impl Consumers {
    /// Creates or updates a consumer.
    pub(crate) fn create(
        &mut self,
        request: CreateConsumer<'_>,
        turn: &mut Turn<'_>,
    ) -> Result<ConsumerInfo, ApiError> {
        let (mut config, pedantic) = (request.config(turn.config)?, request.body.pedantic);
        let is_for_feed = config.direct && config.sourcing;
        if let Some(name) = config.name.as_mut().filter(|_| is_for_feed) {
            match turn.config.retention {
                // An earlier one may still be there.
                Retention::Limits => *name = format!("{name}-{}", random_name(8, turn.env)),
                _ => rules::consumer::make_reliable(&mut config),
            }
        }
        let existing = config.name.as_ref().and_then(|name| self.roster.find(name.as_bytes()));
        // An update that leaves the durable name out must not make the consumer an ephemeral one,
        // which would vanish with its progress.
        if let Some(old) = existing.and_then(|id| self.roster.get(id))
            && config.durable_name.is_none()
            && request.body.action != ConsumerAction::Create
        {
            config.durable_name.clone_from(&old.settings.config.durable_name);
        }
        // It goes on from its first unacknowledged message, wherever it is asked to start.
        if let Some(old) = existing.and_then(|id| self.roster.get(id)).filter(|_| is_for_feed) {
            let ConsumerConfig { deliver_policy, opt_start_seq, opt_start_time, .. } =
                old.settings.config;
            (config.deliver_policy, config.opt_start_seq) = (deliver_policy, opt_start_seq);
            config.opt_start_time = opt_start_time;
        }
        let name = config.name.as_ref().or(config.durable_name.as_ref());
        let is_taken = request.body.action == ConsumerAction::Create
            && name.is_some_and(|name| self.roster.find(name.as_bytes()).is_some());
        let config = rules::account::admit_consumer(
            config,
            turn.config,
            (turn.limits, request.limits),
            pedantic,
        );
        // That the name is taken comes before what a work queue asks of a new consumer.
        let config = config.map_err(|error| match error.kind() {
            Some(
                ErrorCode::ConsumerWorkQueueRequiresExplicitAck
                | ErrorCode::ConsumerWorkQueueConsumerNotDeliverAll,
            ) if is_taken => ErrorCode::ConsumerAlreadyExists.into(),
            _ => error,
        })?;
        let settings = Settings::new(config)?;
        settings
            .check_letter_cycle(turn.config)
            .map_err(|why| ErrorCode::ConsumerCreate.with(why))?;
        let id = match (existing, request.body.action) {
            (None, ConsumerAction::Update) => return Err(ErrorCode::ConsumerDoesNotExist.into()),
            (None, _) => self.add(settings, request.limits, turn)?,
            (Some(id), action) => self.update(id, settings, action, turn)?,
        };
        if is_for_feed && existing.is_some() {
            self.start_again(id, None, turn)?;
        }
        self.describe(id, turn)
    }

    fn add(
        &mut self,
        settings: Settings,
        limits: &AccountLimits,
        turn: &mut Turn<'_>,
    ) -> Result<Id, ApiError> {
        let is_full = match settings.config.direct {
            true => self.roster.hidden >= MAX_DIRECT,
            false => {
                let most = rules::account::max_consumers(turn.config, limits);
                self.count() >= MAX_CONSUMERS || most.is_some_and(|max| self.count() as u64 >= max)
            }
        };
        if is_full {
            return Err(ErrorCode::MaximumConsumersLimit.into());
        }
        self.check_work_queue(&settings, None, turn.config)?;
        if !settings.is_disposable(turn.config) {
            check_room(&settings, turn)?;
        }
        let cursor = Cursor::start(&settings, turn.config, turn.store).map_err(store_failed)?;
        let name = settings.config.name.clone().unwrap_or_else(|| self.unused_name(turn));
        let mut consumer =
            Consumer::new(name.as_str().into(), turn.now, settings, Progress::new(cursor));
        consumer.logging = Logging::Off;
        consumer.advise_action(Action::Create, turn);
        let is_paused = consumer.settings.pause_until > turn.now;
        let id = self.roster.insert(consumer);
        self.changes.push(Change::Created(name));
        self.start(id, turn);
        self.log_config(id, turn);
        if let Some(consumer) = self.roster.get(id).filter(|_| is_paused) {
            consumer.advise_pause(turn);
        }
        Ok(id)
    }

    fn unused_name(&mut self, turn: &mut Turn<'_>) -> String {
        let mut name = String::new();
        while name.is_empty() || self.roster.find(name.as_bytes()).is_some() {
            name += &random_name(8, turn.env);
        }
        name
    }

    fn update(
        &mut self,
        id: Id,
        mut new: Settings,
        action: ConsumerAction,
        turn: &mut Turn<'_>,
    ) -> Result<Id, ApiError> {
        let consumer = self.roster.get_mut(id).ok_or(ErrorCode::ConsumerNotFound)?;
        consumer.check_receivers(turn);
        let old = &consumer.settings;
        // Only a pause request changes this, so that a client which sets up its consumers at each
        // start does not resume them.
        new.set_pause(old.config.pause_until);
        if new.config == old.config {
            consumer.active_at = turn.now;
            return Ok(id);
        }
        if action == ConsumerAction::Create {
            return Err(ErrorCode::ConsumerAlreadyExists.into());
        }
        rules::consumer::admit_update(&old.config, &new.config)?;
        old.extensions.check_update(&new.extensions)?;
        // A stream that begins again has given up its last subject, which may not be known here yet.
        let moves =
            new.config.deliver_subject != old.config.deliver_subject && !old.config.sourcing;
        if moves && matches!(&consumer.outlet, Outlet::Push(push) if push.is_bound()) {
            return Err(ErrorCode::ConsumerNameExist.into());
        }
        let refilters = new.filters != old.filters;
        let claim = consumer.lowest_claim();
        let is_logged = consumer.logging != Logging::Off || !new.is_disposable(turn.config);
        self.check_work_queue(&new, Some(id), turn.config)?;
        if is_logged {
            check_room(&new, turn)?;
        }

        let consumer = self.roster.get_mut(id).ok_or(ErrorCode::ConsumerNotFound)?;
        if refilters {
            consumer.progress.cursor.refilter(&new, turn.store).map_err(store_failed)?;
            consumer.progress.mark_refiltered();
        }
        let mut consumer = self.withdraw(id).ok_or(ErrorCode::ConsumerNotFound)?;
        let old = std::mem::replace(&mut consumer.settings, new);
        consumer.progress.pending.retime(&consumer.settings);
        consumer.pace.reset();
        consumer.follow_policy(&old, turn);
        consumer.active_at = turn.now;
        consumer.recall_letters(turn);
        if refilters && let Err(error) = consumer.drop_parked_strays(turn) {
            self.fail(error);
        }
        let id = self.roster.insert(consumer);
        self.start(id, turn);
        self.log_config(id, turn);
        if let Some(from) = claim.filter(|_| refilters) {
            self.sweep(&old.filters, from, turn);
        }
        Ok(id)
    }
}
