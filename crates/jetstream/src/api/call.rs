//! A request on a server of a cluster, kept until it is known who answers it and with what.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use gnatwire_core::routing::Account;
use gnatwire_jetstream_api::{ApiError, ErrorCode};
use gnatwire_store::Draft;
use serde::Serialize;

use super::answer::{Answered, speak};
use super::ask::{Ask, Wanted};
use super::door::{FROM_LINK, FROM_PEER};
use super::operation::{Operation, Request};
use crate::backup::begin_restore;
use crate::packet::Packet;
use crate::shell::{Engine, Host, Tenant};

/// One `$JS.API` request. It reaches every server, and all but one drop it.
pub struct Call {
    engine: Arc<Engine>,
    account: Arc<Account>,
    tenant: Option<Arc<Tenant>>,
    operation: Operation,
    encoded: Vec<u8>,
}

impl Call {
    pub(crate) fn new(
        engine: &Arc<Engine>,
        account: &Arc<Account>,
        tenant: Option<Arc<Tenant>>,
        packet: &Packet<'_>,
    ) -> Option<Self> {
        let (operation, mut encoded) = (Request::new(packet)?.operation, Vec::new());
        packet.encode(&mut encoded);
        let (engine, account) = (Arc::clone(engine), Arc::clone(account));
        Some(Self { engine, account, tenant, operation, encoded })
    }

    /// As [`new`](Self::new), for one that another server has passed on.
    pub(crate) fn passed_on(
        engine: &Arc<Engine>,
        account: &Arc<Account>,
        tenant: Option<Arc<Tenant>>,
        mut bytes: &[u8],
    ) -> Option<Self> {
        let packet = Packet { tag: FROM_LINK | FROM_PEER, ..Packet::take(&mut bytes)? };
        Self::new(engine, account, tenant, &packet)
    }

    fn packet(&self) -> Packet<'_> {
        Packet::take(&mut &self.encoded[..]).unwrap_or_default()
    }

    /// The account that it was made in.
    pub fn account(&self) -> &str {
        self.account.name()
    }

    /// The stream whose leader answers it; `None` if it is for the catalog.
    pub fn stream(&self) -> Option<&str> {
        let is_for_stream = self.tenant.is_some() && self.operation.is_for_stream(true);
        Request::new(&self.packet()).filter(|_| is_for_stream).map(|request| request.stream)
    }

    pub(crate) fn is_for_system(&self) -> bool {
        self.operation.is_for_system()
    }

    /// Whether it came through another server of the cluster.
    pub fn is_from_peer(&self) -> bool {
        self.packet().tag & FROM_PEER != 0
    }

    /// Whether it changes nothing.
    pub fn only_reads(&self) -> bool {
        self.operation.only_reads()
    }

    /// Whether it could remove what has been stored since it was first done.
    pub fn removes(&self) -> bool {
        self.operation.removes()
    }

    /// A number that is the same for this request on every server of one build.
    pub fn digest(&self) -> u64 {
        let (Packet { subject, reply, payload, .. }, mut hasher) =
            (self.packet(), DefaultHasher::new());
        // A gateway wraps the reply subject, and leaves its end as it is.
        let reply = reply.rsplitn(3, |&byte| byte == b'.').take(2).collect::<Vec<_>>();
        (self.account(), subject, reply, payload).hash(&mut hasher);
        hasher.finish()
    }

    /// The request, as [`Site::call`](crate::seam::Site::call) reads it on another server.
    pub fn as_bytes(&self) -> &[u8] {
        &self.encoded
    }

    /// What it wants of the catalog, or the error to answer it with.
    pub fn ask(&self) -> Result<Ask, ApiError> {
        let (packet, quota) = (self.packet(), self.tenant.as_ref().map(|tenant| tenant.quota()));
        let request = Request::named(self.operation, &packet);
        speak(&self.engine, &self.account, |_, cx| Ask::read(&request, quota.as_deref(), true, cx))
    }

    /// Answers an [`Ask::Restore`] that has been admitted, and takes the archive on this server.
    pub fn begin_restore(self, wanted: Wanted) {
        let Some(tenant) = self.tenant.clone() else {
            return self.fail(ErrorCode::NotEnabledForAccount);
        };
        let client = Request::named(self.operation, &self.packet()).client(self.account());
        begin_restore(&tenant, wanted, client, |begun| match begun {
            Ok(_) => Some(Box::new(move |begun| self.succeed(&begun))),
            Err(error) => {
                self.fail(error);
                None
            }
        });
    }

    /// The log of an [`Ask::Restored`], which only the server that took the archive has, and only once.
    pub fn take_draft(&self, token: &str) -> Result<Draft, ApiError> {
        self.tenant.as_ref().ok_or(ErrorCode::NotEnabledForAccount)?.restores.take(token)
    }

    /// Answers it with `body`.
    pub fn succeed(self, body: &impl Serialize) {
        let json = self.operation.response().ok(body);
        self.answer(Ok(json));
    }

    /// Answers it with `error`.
    pub fn fail(self, error: impl Into<ApiError>) {
        self.answer(Err(error.into()));
    }

    fn answer(self, result: Result<Vec<u8>, ApiError>) {
        let packet = self.packet();
        speak(&self.engine, &self.account, |out, cx| {
            let mut answered = Answered::default();
            Request::named(self.operation, &packet).answer(result, out, &mut answered, cx);
            match &self.tenant {
                Some(tenant) => tenant.count_requests(answered),
                None => self.engine.usage.count_requests(answered),
            }
        });
    }

    /// Has a stream answer it, and says whether that was still running.
    pub(crate) fn pass_to(&self, host: &Arc<Host>) -> bool {
        let packet = self.packet();
        host.request(&packet, packet.tag & FROM_LINK != 0).is_ok()
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").field(&self.account()).field(&self.operation).finish()
    }
}
