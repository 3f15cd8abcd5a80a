//! A link's presence in each account: the peer's subscriptions there, and our following of ours.

use std::num::NonZeroU32;
use std::sync::Arc;

use foldhash::HashMap;
use gnatwire_core::access::{Gate, Screen};
use gnatwire_core::routing::{Account, Attachment, Edit, Following, Footprint, Membership, Site};
use gnatwire_proto::{Token, TokenBuf};
use gnatwire_subject::Filter;
use tokio::time::Instant;

use super::key::{Key, Scope};
use super::returns::{Return, Returns, is_modest, usual_filters};
use super::sender::Sender;
use super::{Link, Rules, announcer, rules};
use crate::leaf::LOOP_MARK;
use crate::{PeerInterest, Reason};

/// The most subscriptions that are kept for accounts which this server does not have. A reload or a
/// pushed account reaches the servers one by one, and a peer says each thing only once.
const MOST_HOMELESS: usize = 1 << 16;
/// How many marks against loops a link holds beyond its limit.
const SPARE_FOR_MARKS: usize = 1024;
/// The rank of a queue member behind a leaf.
const LEAF_RANK: u8 = 1;

pub(super) struct Lanes {
    lanes: HashMap<Arc<str>, Lane>,
    rules: Rules,
    screen: Option<Screen>,
    gate: Option<Gate>,
    count: usize,
    footprint: Footprint,
    /// How many of those are in lanes without an account.
    homeless: usize,
    /// Set once homeless interest has been dropped: the accounts that were there at the time.
    whole_in: Option<Vec<Arc<Account>>>,
    returns: Returns,
    rank: u8,
    next_sid: u64,
    is_closed: bool,
}

struct Lane {
    scope: Arc<Scope>,
    wants: HashMap<Key, Want>,
    home: Option<Home>,
}

#[derive(Clone, Copy)]
struct Want {
    sid: u64,
    weight: NonZeroU32,
}

struct Home {
    /// Dropped first, as it tells the link's own subscriptions by the attachment's number.
    following: Option<Following>,
    attachment: Attachment,
    account: Arc<Account>,
}

impl Lanes {
    pub(super) fn new(rules: &Rules, rank: u8) -> Self {
        let mut lanes = Self {
            lanes: HashMap::default(),
            rules: Rules::default(),
            screen: None,
            gate: None,
            count: 0,
            footprint: Footprint::default(),
            homeless: 0,
            whole_in: None,
            returns: Returns::default(),
            rank,
            next_sid: 0,
            is_closed: false,
        };
        lanes.set_rules(rules);
        lanes
    }

    pub(super) fn rules(&self) -> &Rules {
        &self.rules
    }

    pub(super) fn set_rules(&mut self, rules: &Rules) {
        self.screen = rules::screen(&rules.give).map(|screen| match &rules.hide {
            Some(hide) => screen.hiding(hide),
            None => screen,
        });
        self.gate = (!rules.take.is_open()).then(|| Gate::new(&rules.take));
        self.rules = rules.clone();
        for home in self.lanes.values().filter_map(|lane| lane.home.as_ref()) {
            home.attachment.edit().screen(self.screen.clone());
        }
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    /// What a run of messages in `account` needs, if this server has that account.
    pub(super) fn entrance(
        &mut self,
        link: &Arc<Link>,
        account: &str,
    ) -> Option<(&Attachment, Option<&mut Gate>)> {
        if self.lanes.get(account).is_none_or(|lane| lane.home.is_none()) {
            self.settle(link, link.broker.account(account)?);
        }
        Some((&self.lanes.get(account)?.home.as_ref()?.attachment, self.gate.as_mut()))
    }

    /// Notes a subscription of the peer's, or its new weight.
    pub(super) fn add(
        &mut self,
        link: &Arc<Link>,
        account: &str,
        filter: Filter,
        queue: Option<&str>,
        site: Option<Site>,
        weight: u32,
    ) -> Result<(), Reason> {
        let Some(weight) = NonZeroU32::new(weight) else {
            self.remove(account, filter, queue, site);
            return Ok(());
        };
        if self.entrance(link, account).is_none() {
            if self.is_closed || !self.has_room_for_homeless(link, account) {
                return Ok(());
            }
            self.lane(account);
        }
        let Some(lane) = self.lanes.get_mut(account) else { return Ok(()) };
        let most = link.spec.max_interest;
        let has_room = match is_mark(&filter, queue) {
            true => self.count < most.saturating_add(SPARE_FOR_MARKS),
            false => self.count < most && self.footprint.has_room(most),
        };
        let key = lane.scope.key(filter, queue, site);
        let old = lane.wants.get(&key).copied();
        match old {
            Some(old) if old.weight == weight => return Ok(()),
            Some(_) => {}
            None if !has_room => return Err(Reason::TooMuchInterest),
            None => {
                self.count += 1;
                self.footprint += key.footprint();
                self.homeless += usize::from(lane.home.is_none());
            }
        }
        self.next_sid += 1;
        let want = Want { sid: self.next_sid, weight };
        if let Some(home) = &lane.home {
            // The new weight comes before the old one goes, so no other link sees the group empty.
            let mut edit = home.attachment.edit();
            subscribe(&mut edit, link, self.rank, &key, want);
            old.into_iter().for_each(|old| unsubscribe(&mut edit, old));
            if queue.is_none() {
                for replaced in self.returns.take_covered(account, &key.filter) {
                    edit.unsubscribe(replaced.sid.as_token(), 0);
                }
            }
        }
        lane.wants.insert(key, want);
        Ok(())
    }

    pub(super) fn remove(
        &mut self,
        account: &str,
        filter: Filter,
        queue: Option<&str>,
        site: Option<Site>,
    ) {
        let Some(lane) = self.lanes.get_mut(account) else { return };
        let key = lane.scope.key(filter, queue, site);
        let Some(want) = lane.wants.remove(&key) else { return };
        self.count -= 1;
        self.footprint -= key.footprint();
        if lane.wants.capacity() > 64.max(8 * lane.wants.len()) {
            lane.wants.shrink_to(2 * lane.wants.len());
        }
        match &lane.home {
            Some(home) => unsubscribe(&mut home.attachment.edit(), want),
            None => {
                self.homeless -= 1;
                if lane.wants.is_empty() {
                    self.lanes.remove(account);
                }
            }
        }
    }

    pub(super) fn improve_rank(&mut self, link: &Link, rank: u8) {
        if rank >= self.rank {
            return;
        }
        self.rank = rank;
        for Lane { wants, home, .. } in self.lanes.values_mut() {
            let Some(home) = home else { continue };
            for (key, want) in wants.iter_mut().filter(|(key, _)| key.scope.queue.is_some()) {
                self.next_sid += 1;
                let old = std::mem::replace(want, Want { sid: self.next_sid, ..*want });
                let mut edit = home.attachment.edit();
                subscribe(&mut edit, link, rank, key, *want);
                unsubscribe(&mut edit, old);
            }
        }
    }

    /// Whether the peer may send `subject`.
    pub(super) fn takes(&mut self, subject: Token<'_>) -> bool {
        self.gate.as_mut().is_none_or(|gate| gate.allows(&subject))
    }

    /// Whether the peer listens for `reply` in one of the [usual ways](usual_filters).
    pub(super) fn covers(&self, account: &str, reply: Token<'_>) -> bool {
        let (Some(lane), Ok(reply)) = (self.lanes.get(account), str::from_utf8(&reply)) else {
            return false;
        };
        usual_filters(reply)
            .any(|filter| lane.wants.contains_key(&lane.scope.key(filter, None, None)))
    }

    /// Opens a way back for `reply`, which came as `whole`, and says whether that took a new one.
    pub(super) fn open_return(
        &mut self,
        link: &Arc<Link>,
        account: &str,
        reply: Token<'_>,
        whole: Token<'_>,
        now: Instant,
    ) -> bool {
        if !is_modest(&reply) || self.covers(account, reply) {
            return false;
        }
        let filter = str::from_utf8(&reply).ok().and_then(|text| Filter::new(text).ok());
        let Some(filter) = filter.filter(Filter::is_literal) else { return false };
        self.sweep_returns(now);
        if self.returns.renew(account, &filter, now) || self.returns.len() >= link.spec.max_interest
        {
            return false;
        }
        self.next_sid += 1;
        let plain = TokenBuf::from(self.next_sid);
        let Some((attachment, _)) = self.entrance(link, account) else { return false };
        // The sender takes a sid with a prefix for the subject to send on.
        let sid = if attachment.account().has_interest(&*reply) { plain } else { whole.into() };
        attachment.edit().subscribe_from(
            sid.as_token(),
            filter.clone(),
            None,
            link.spec.site.clone(),
        );
        self.returns.insert(account, &filter, sid, now);
        true
    }

    /// Ends the ways back that have had their time, and says when the next one has.
    pub(super) fn sweep_returns(&mut self, now: Instant) -> Option<Instant> {
        while let Some(Return { account, sid, .. }) = self.returns.pop_spent(now) {
            if let Some(home) = self.lanes.get(&*account).and_then(|lane| lane.home.as_ref()) {
                home.attachment.edit().unsubscribe(sid.as_token(), 0);
            }
        }
        self.returns.deadline()
    }

    /// Catches up with the broker's accounts. `tells_of` says in which the peer is told our interest.
    pub(super) fn review(
        &mut self,
        link: &Arc<Link>,
        tells_of: impl Fn(&str) -> bool,
    ) -> Result<(), Reason> {
        self.lanes.retain(|name, lane| {
            if let Some(home) = lane.home.take_if(|home| home.account.is_closed()) {
                self.homeless += lane.wants.len();
                let was_told = home.following.is_some();
                drop(home);
                was_told.then(|| link.announcer.forget(name));
            }
            lane.home.is_some() || !lane.wants.is_empty()
        });
        let accounts = match &link.peer.account {
            Some(name) => link.broker.account(name).into_iter().collect(),
            None => link.broker.accounts(),
        };
        if let Some(whole_in) = &self.whole_in {
            let is_whole = |account| whole_in.binary_search_by_key(&account, Arc::as_ptr).is_ok();
            if !accounts.iter().map(Arc::as_ptr).all(is_whole) {
                // Only a new link makes the peer repeat what was dropped.
                return Err(Reason::Reconfigured);
            }
        }
        for account in accounts {
            let is_told = tells_of(account.name());
            if is_told || self.lanes.contains_key(account.name()) {
                self.settle(link, Arc::clone(&account));
            }
            let Some(lane) = self.lanes.get_mut(account.name()) else { continue };
            let Some(home) = &mut lane.home else { continue };
            if is_told && home.following.is_none() {
                let own = home.attachment.id();
                home.following = Some(announcer::follow(link, &home.account, &lane.scope, own));
            } else if !is_told && home.following.take().is_some() {
                link.announcer.forget(account.name());
            }
        }
        Ok(())
    }

    /// Takes the link out of every account, for good.
    pub(super) fn close(&mut self) {
        (self.count, self.homeless, self.is_closed) = (0, 0, true);
        self.lanes = HashMap::default();
    }

    pub(super) fn interest(&self) -> Vec<PeerInterest> {
        let all = self.lanes.values().flat_map(|lane| &lane.wants);
        all.map(|(Key { filter, scope }, want)| PeerInterest {
            account: scope.account.to_string(),
            filter: filter.clone(),
            queue: scope.queue.as_deref().map(str::to_owned),
            weight: want.weight.get(),
            origin: scope.site.as_ref().map(|site| site.name().to_owned()),
        })
        .collect()
    }

    fn lane(&mut self, account: &str) -> &mut Lane {
        let scope = Scope::of(account);
        let name = Arc::clone(&scope.account);
        self.lanes.entry(name).or_insert(Lane { scope, wants: HashMap::default(), home: None })
    }

    /// Attaches the link to `account`, with all that the peer has asked for there.
    fn settle(&mut self, link: &Arc<Link>, account: Arc<Account>) {
        let name = Token::new(account.name().as_bytes()).filter(|_| !self.is_closed);
        let Some(name) = name.map(TokenBuf::from) else { return };
        let (screen, rank) = (self.screen.clone(), self.rank);
        let lane = self.lane(account.name());
        if lane.home.is_some() {
            return;
        }
        let sender = Arc::new(Sender { link: Arc::clone(link), account: name });
        let attachment = account.attach(sender, link.spec.kind);
        attachment.edit().screen(screen);
        for (key, &want) in &lane.wants {
            subscribe(&mut attachment.edit(), link, rank, key, want);
        }
        lane.home = Some(Home { following: None, attachment, account });
        self.homeless -= lane.wants.len();
    }

    fn has_room_for_homeless(&mut self, link: &Link, account: &str) -> bool {
        if self.homeless >= MOST_HOMELESS && self.whole_in.is_none() {
            tracing::warn!(
                "{link} - The peer has over {MOST_HOMELESS} subscriptions in accounts that this \
                 server lacks, such as {account:?}. The link is remade when an account is added"
            );
            let mut accounts = link.broker.accounts();
            accounts.retain(|known| known.name() != account);
            accounts.sort_unstable_by_key(Arc::as_ptr);
            self.whole_in = Some(accounts);
        }
        self.homeless < MOST_HOMELESS
    }
}

fn subscribe(edit: &mut Edit<'_>, link: &Link, rank: u8, key: &Key, want: Want) {
    let Scope { queue, site, .. } = &*key.scope;
    let rank = if site.is_some() { rank.max(LEAF_RANK) } else { rank };
    let member = queue.as_deref().and_then(Membership::new);
    let member = member.map(|member| member.with_weight(want.weight).with_rank(rank));
    let site = site.as_ref().or(link.spec.site.as_ref()).cloned();
    edit.subscribe_from(TokenBuf::from(want.sid).as_token(), key.filter.clone(), member, site);
}

fn unsubscribe(edit: &mut Edit<'_>, want: Want) {
    edit.unsubscribe(TokenBuf::from(want.sid).as_token(), 0);
}

/// Whether it is a mark against loops, and so small that their count bounds their memory.
fn is_mark(filter: &Filter, queue: Option<&str>) -> bool {
    let id = filter.strip_prefix(LOOP_MARK).filter(|_| queue.is_none());
    id.is_some_and(|id| id.len() <= 256 && !id.contains('.'))
}
