//! Messages laid end to end in one buffer, so that queueing one allocates nothing.

/// A tag and five lengths stand before each message.
const HEAD: usize = 1 + 5 * 4;

/// One message in a queue. An empty part is an absent one.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Packet<'a> {
    /// What the queue's owner wants to remember about it.
    pub tag: u8,
    /// The subject that it is routed by, if that is not the one that it shows.
    pub route: &'a [u8],
    pub subject: &'a [u8],
    pub reply: &'a [u8],
    pub headers: &'a [u8],
    pub payload: &'a [u8],
}

impl<'a> Packet<'a> {
    /// An empty message.
    pub(crate) fn to(subject: &'a [u8]) -> Self {
        Self { subject, ..Self::default() }
    }

    #[inline]
    pub(crate) fn reply(&self) -> Option<&'a [u8]> {
        (!self.reply.is_empty()).then_some(self.reply)
    }

    /// Appends it to `out`. The protocol keeps every part far below 4 GiB.
    #[inline]
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let parts = [self.route, self.subject, self.reply, self.headers, self.payload];
        let mut head = [self.tag; HEAD];
        for (field, part) in head[1..].chunks_exact_mut(4).zip(parts) {
            field.copy_from_slice(&(part.len() as u32).to_le_bytes());
        }
        out.reserve(HEAD + parts.iter().map(|part| part.len()).sum::<usize>());
        out.extend_from_slice(&head);
        for part in parts.into_iter().filter(|part| !part.is_empty()) {
            out.extend_from_slice(part);
        }
    }

    /// Takes the first message off `bytes`, which [`encode`](Self::encode) wrote.
    #[inline]
    pub(crate) fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let (head, mut rest) = bytes.split_first_chunk::<HEAD>()?;
        let mut parts = [&[][..]; 5];
        for (part, field) in parts.iter_mut().zip(head[1..].as_chunks::<4>().0) {
            (*part, rest) = rest.split_at_checked(u32::from_le_bytes(*field) as usize)?;
        }
        *bytes = rest;
        let [route, subject, reply, headers, payload] = parts;
        Some(Self { tag: head[0], route, subject, reply, headers, payload })
    }

    /// Every message in `bytes`.
    pub(crate) fn all(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || Self::take(&mut bytes))
    }
}

/// A run of messages.
#[derive(Debug, Default)]
pub(crate) struct Packets(Vec<u8>);

impl Packets {
    #[inline]
    pub(crate) fn push(&mut self, packet: &Packet<'_>) {
        packet.encode(&mut self.0);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Packet<'_>> {
        Packet::all(&self.0)
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The length in bytes.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn capacity(&self) -> usize {
        self.0.capacity()
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
}
