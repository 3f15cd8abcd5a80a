//! The simulated world: machines, the network between them, and time.

mod agenda;
mod machine;
mod network;
mod ports;
mod process;

use std::collections::{BTreeMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use fastrand::Rng;
use gnatwire_core::{Message, Subject};
use gnatwire_proto::Headers;

use agenda::{Agenda, Event, Input};
pub(crate) use machine::Death;
use machine::Machine;
use network::Path;
pub(crate) use network::Weather;
use ports::Output;
pub(crate) use process::Replica;

use crate::plan::Setup;
use crate::trace;

/// A run that has not ended after this many events never will.
const MAX_EVENTS: u64 = 3_000_000;

pub(crate) struct World {
    pub rng: Rng,
    pub setup: Setup,
    pub weather: Weather,
    agenda: Agenda,
    machines: Vec<Machine>,
    /// By sender, and then by receiver.
    paths: Vec<Vec<Path>>,
    connections: u64,
    inboxes: BTreeMap<u64, Inbox>,
    requests: u64,
    events: u64,
    /// Of every message, and the time at which it was sent.
    digest: DefaultHasher,
    failure: Option<String>,
}

/// The answers to one request, and the script that waits for them.
struct Inbox {
    script: usize,
    messages: VecDeque<Message>,
    last_arrival: Duration,
}

pub(crate) fn name(server: usize) -> String {
    format!("n{}", server + 1)
}

pub(crate) const fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

impl World {
    pub(crate) fn new(setup: Setup, mut rng: Rng) -> Self {
        let servers = 0..setup.servers;
        Self {
            machines: servers.clone().map(|_| Machine::new(rng.u64(..), setup.sync_time)).collect(),
            paths: servers
                .clone()
                .map(|_| servers.clone().map(|_| Path::default()).collect())
                .collect(),
            rng,
            setup,
            weather: Weather::default(),
            agenda: Agenda::default(),
            connections: 0,
            inboxes: BTreeMap::new(),
            requests: 0,
            events: 0,
            digest: DefaultHasher::new(),
            failure: None,
        }
    }

    pub(crate) fn now(&self) -> Duration {
        self.agenda.now()
    }

    pub(crate) fn servers(&self) -> usize {
        self.machines.len()
    }

    pub(crate) fn digest(&self) -> u64 {
        self.digest.finish()
    }

    pub(crate) fn events(&self) -> u64 {
        self.events
    }

    /// Ends the run. The first reason counts.
    pub(crate) fn fail(&mut self, why: String) {
        self.failure.get_or_insert(why);
    }

    pub(crate) fn wake_at(&mut self, time: Duration, script: usize) {
        self.agenda.at(time, Event::Wake(script));
    }

    /// Lets things happen until a script is to go on, and says which.
    pub(crate) fn advance(&mut self) -> Result<usize, String> {
        loop {
            if let Some(why) = self.failure.take().or_else(trace::take_panic) {
                return Err(why);
            }
            self.events += 1;
            let event = self.agenda.advance().filter(|_| self.events < MAX_EVENTS);
            trace::set_place(self.now(), None);
            match event.ok_or("the run does not end")? {
                Event::Wake(script) => return Ok(script),
                Event::Answer { inbox, message } => {
                    if let Some(inbox) = self.inboxes.get_mut(&inbox) {
                        inbox.messages.push_back(*message);
                        return Ok(inbox.script);
                    }
                }
                Event::Dial(a, b) => self.dial(a, b),
                Event::Input { server, boot, input } => self.deliver(server, boot, input),
            }
        }
    }

    /// Sends a client's request to a server, and returns the number of its inbox.
    pub(crate) fn request(
        &mut self,
        script: usize,
        server: usize,
        system: bool,
        mut message: Message,
    ) -> u64 {
        self.requests += 1;
        let (inbox, boot) = (self.requests, self.machines[server].boot);
        let (messages, last_arrival) = Default::default();
        self.inboxes.insert(inbox, Inbox { script, messages, last_arrival });
        let ending = message.reply.as_ref().map(|tokens| format!(".{tokens}")).unwrap_or_default();
        let reply = format!("{}.{inbox}{ending}", process::inbox_prefix(server, boot));
        message.reply = Some(Subject::from_wire(reply.as_bytes()));
        let time = self.now() + self.client_latency();
        self.input_at(time, server, Input::Request { system, inbox, message: Box::new(message) });
        inbox
    }

    pub(crate) fn take_answer(&mut self, inbox: u64) -> Option<Message> {
        self.inboxes.get_mut(&inbox)?.messages.pop_front()
    }

    pub(crate) fn close_inbox(&mut self, inbox: u64) {
        self.inboxes.remove(&inbox);
    }

    /// Clients are often nearer than peers, so that a read can overtake the write that it follows.
    fn client_latency(&mut self) -> Duration {
        micros(self.rng.u64(5..100))
    }

    fn answer(&mut self, inbox: u64, message: Message) {
        (self.now(), message.headers.as_wire(), &message.payload).hash(&mut self.digest);
        let time = self.now() + self.client_latency();
        if let Some(Inbox { last_arrival, .. }) = self.inboxes.get_mut(&inbox) {
            *last_arrival = time.max(*last_arrival);
            self.agenda.at(*last_arrival, Event::Answer { inbox, message: Box::new(message) });
        }
    }

    fn answer_no_responders(&mut self, inbox: u64, request: &Message) {
        let mut message = Message::new(request.subject.clone(), "");
        message.headers = Headers::from_wire("NATS/1.0 503\r\n\r\n".into());
        self.answer(inbox, message);
    }

    fn input_at(&mut self, time: Duration, server: usize, input: Input) {
        self.agenda.at(time, Event::Input { server, boot: self.machines[server].boot, input });
    }

    /// Puts what a server has sent on its way.
    fn flush(&mut self, server: usize) {
        let Some(process) = self.process(server) else { return };
        for output in process.ports.take_outputs() {
            match output {
                Output::Frame { to: Some(to), account, frame } => {
                    self.send_frame(server, to, account, frame);
                }
                Output::Frame { to: None, account, frame } => {
                    for to in 0..self.servers() {
                        self.send_frame(server, to, account, frame.clone());
                    }
                }
                Output::Answer { inbox, message } => self.answer(inbox, message),
            }
        }
    }
}
