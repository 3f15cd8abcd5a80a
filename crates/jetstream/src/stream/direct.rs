//! Direct gets: stored messages sent as they are, one or a batch at a time.

use gnatwire_jetstream_api::{GetMessageRequest, Status, header, read_request};
use gnatwire_store::{Sequence, StoreError};
use gnatwire_subject::Filter;

use super::provenance::Provenance;
use super::{Input, Stream, get, time_of};
use crate::outbox::Purpose;
use crate::packet::Packet;

const PREFIX: &str = "$JS.API.DIRECT.GET.";
/// A batch ends once it has this many bytes, whatever was asked. Its end says how to go on.
const MAX_BATCH_BYTES: u64 = 16 << 20;
/// What a message weighs in that count besides its own bytes.
const MESSAGE_OVERHEAD: u64 = 192;
/// The most messages that a request for several subjects' last ones may match.
const MAX_SUBJECTS: usize = 1024;
/// The most subjects that it may have to look back through, for having later messages.
const MAX_LOOKED_BACK: usize = 64 * MAX_SUBJECTS;
/// How many inputs are looked through for gets, when one has had to wait for the disk.
const LOOK_AHEAD: usize = 256;

/// Why a direct get has no message to send.
struct Failure(Status);

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        // "Not found" would be a lie that a client acts on.
        tracing::warn!("A direct get failed: {error}");
        Self(Status::LEADERSHIP_CHANGE)
    }
}

/// How far a batch has got.
struct Progress<'a> {
    to: &'a [u8],
    no_headers: bool,
    pending: u64,
    last: Sequence,
    messages_left: u64,
    bytes_left: u64,
    weight_left: u64,
}

impl<'a> Progress<'a> {
    fn new(request: &GetMessageRequest, to: &'a [u8], pending: u64) -> Self {
        Self {
            to,
            no_headers: request.no_hdr,
            pending,
            last: Sequence(0),
            messages_left: request.batch.unwrap_or(u64::MAX),
            bytes_left: request.max_bytes.unwrap_or(u64::MAX),
            weight_left: MAX_BATCH_BYTES,
        }
    }

    fn has_room(&self) -> bool {
        self.messages_left > 0 && self.bytes_left > 0 && self.weight_left > 0
    }

    fn numbers(&self) -> [(&'static str, u64); 2] {
        [(header::NUM_PENDING, self.pending), (header::LAST_SEQUENCE, self.last.0)]
    }
}

/// What follows the stream's name, which for a mirror may be its origin's.
fn subject_asked_for<'a>(get: &Packet<'a>) -> Option<&'a [u8]> {
    get.subject.get(PREFIX.len()..)?.splitn(2, |&byte| byte == b'.').nth(1)
}

impl Stream {
    pub(super) fn direct_get(&mut self, packet: &Packet<'_>) {
        if let Err(Failure(status)) = self.try_direct_get(packet) {
            self.send_status(packet.reply, status, &[]);
        }
    }

    /// If the last get had to wait for the disk, has that fetch what the next of the encoded `inputs` will
    /// want, all at once. Returns how many bytes of inputs lie beyond those.
    pub(crate) fn look_ahead(&mut self, mut inputs: &[u8]) -> usize {
        if self.store.has_waited() {
            let next = std::iter::from_fn(|| Packet::take(&mut inputs)).take(LOOK_AHEAD);
            let gets = next.filter(|input| input.tag == Input::Direct as u8);
            let wanted: Vec<_> = gets.filter_map(|get| self.guess(&get)).collect();
            self.store.prefetch(&wanted);
        }
        inputs.len()
    }

    /// The message that a get would have now, if it names a sequence or one subject.
    fn guess(&mut self, get: &Packet<'_>) -> Option<Sequence> {
        let request;
        let subject = match subject_asked_for(get) {
            Some(subject) => subject,
            None => {
                request = read_request::<GetMessageRequest>(get.payload, false).ok()?;
                let Some(subject) = &request.last_by_subj else { return request.seq.map(Sequence) };
                subject.as_bytes()
            }
        };
        self.store.subject(subject).ok()?.map(|state| state.last)
    }

    fn try_direct_get(&mut self, packet: &Packet<'_>) -> Result<(), Failure> {
        let mut request = GetMessageRequest::default();
        if !packet.payload.is_empty() {
            request =
                read_request(packet.payload, false).or(Err(Failure(Status::MALFORMED_REQUEST)))?;
        }
        let found = match subject_asked_for(packet) {
            Some(_) if !get::is_empty(&request) || request.batch.is_some() => {
                return Err(Failure(Status::BAD_DIRECT_REQUEST));
            }
            Some(subject) => self.last_matching(subject)?,
            None if get::is_empty(&request) => return Err(Failure(Status::EMPTY_REQUEST)),
            None if get::is_contradictory(&request) => {
                return Err(Failure(Status::BAD_DIRECT_REQUEST));
            }
            None if !request.multi_last.is_empty() => {
                return self.send_last_of_each(&request, packet.reply);
            }
            None if request.batch.is_some() => return self.send_batch(&request, packet.reply),
            None => self.find(&request)?,
        };
        let sent = match found {
            Some(seq) => match self.send_stored(seq, packet.reply, request.no_hdr, &[]) {
                Err(error) if self.postpone(&error) => return Ok(()),
                sent => sent?,
            },
            None => None,
        };
        sent.map(drop).ok_or(Failure(Status::MESSAGE_NOT_FOUND))
    }

    /// Returns the bytes that count toward `max_bytes`, if there was such a message.
    fn send_stored(
        &mut self,
        seq: Sequence,
        to: &[u8],
        no_headers: bool,
        numbers: &[(&str, u64)],
    ) -> Result<Option<u64>, StoreError> {
        let Some(stored) = self.store.load(seq)? else { return Ok(None) };
        let headers = &mut self.scratch.text;
        headers.clear();
        if !no_headers {
            let (stream, subject, time) = (&self.config.name, stored.subject, stored.time);
            Provenance { stream, subject, seq, time }.write(stored.headers, numbers, headers);
        }
        self.out.answer(Purpose::DirectReply, to, headers, stored.payload);
        Ok(Some((stored.subject.len() + stored.headers.len() + stored.payload.len()) as u64))
    }

    fn send_next(&mut self, seq: Sequence, progress: &mut Progress<'_>) -> Result<(), StoreError> {
        progress.pending = progress.pending.saturating_sub(1);
        let numbers = progress.numbers();
        if let Some(bytes) = self.send_stored(seq, progress.to, progress.no_headers, &numbers)? {
            progress.last = seq;
            progress.messages_left -= 1;
            progress.bytes_left = progress.bytes_left.saturating_sub(bytes);
            let weight = bytes + progress.to.len() as u64 + MESSAGE_OVERHEAD;
            progress.weight_left = progress.weight_left.saturating_sub(weight);
        }
        Ok(())
    }

    fn send_batch(&mut self, request: &GetMessageRequest, to: &[u8]) -> Result<(), Failure> {
        let filter = get::filters_of(request).ok_or(Failure(Status::MESSAGE_NOT_FOUND))?;
        let mut from = self.start_of(request)?;
        let mut progress =
            Progress::new(request, to, self.store.count_matching(filter.as_slice(), from)?);
        while progress.has_room()
            && let Some(seq) = self.store.next_matching(filter.as_slice(), from)?
        {
            self.send_next(seq, &mut progress)?;
            from = seq.next();
        }
        if progress.last == Sequence(0) {
            return Err(Failure(Status::MESSAGE_NOT_FOUND));
        }
        self.send_status(to, Status::END_OF_BATCH, &progress.numbers());
        Ok(())
    }

    fn send_last_of_each(&mut self, request: &GetMessageRequest, to: &[u8]) -> Result<(), Failure> {
        let up_to = match (request.up_to_seq, request.up_to_time) {
            (Some(seq), _) => Sequence(seq),
            (None, Some(time)) => self.store.first_at_or_after(time_of(time))?.previous(),
            (None, None) => self.store.state().last,
        };
        let mut found = self.last_of_each(&request.multi_last, up_to)?;
        if found.is_empty() {
            return Err(Failure(Status::NO_RESULTS));
        }
        let from = self.start_of(request)?;
        found.retain(|&seq| seq >= from);
        found.sort_unstable();
        let mut progress = Progress::new(request, to, found.len() as u64);
        for seq in found {
            if progress.has_room() {
                self.send_next(seq, &mut progress)?;
            }
        }
        let [pending, last] = progress.numbers();
        self.send_status(
            to,
            Status::END_OF_BATCH,
            &[pending, last, (header::UP_TO_SEQUENCE, up_to.0)],
        );
        Ok(())
    }

    /// For each subject that matches, its last message that is no later than `up_to`.
    fn last_of_each(
        &mut self,
        filters: &[String],
        up_to: Sequence,
    ) -> Result<Vec<Sequence>, Failure> {
        let filters: Vec<Filter> =
            filters.iter().filter_map(|text| Filter::new(text).ok()).collect();
        let (mut found, mut later) = (Vec::new(), Vec::new());
        if !filters.is_empty() {
            self.store.subjects(&filters, &mut |subject, count, last| {
                if last <= up_to && found.len() <= MAX_SUBJECTS {
                    found.push(last);
                } else if last > up_to && count > 1 && later.len() <= MAX_LOOKED_BACK {
                    let filter = str::from_utf8(subject).ok().and_then(|s| Filter::new(s).ok());
                    later.extend(filter.filter(Filter::is_literal));
                }
            })?;
        }
        let too_many_later = later.len() > MAX_LOOKED_BACK;
        for subject in later {
            if found.len() <= MAX_SUBJECTS && !too_many_later {
                found.extend(self.store.previous_matching(&[subject], up_to)?);
            }
        }
        match too_many_later || found.len() > MAX_SUBJECTS {
            true => Err(Failure(Status::TOO_MANY_RESULTS)),
            false => Ok(found),
        }
    }
}
