//! A broker's accounts and the imports between them, kept in step with their definitions.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use gnatwire_subject::Filter;
use parking_lot::{Mutex, RwLock};

use super::blueprint::Terms;
use super::service::{Answers, ServiceImport};
use super::stream::StreamImport;
use super::{AccountOptions, Blueprint, DEFAULT, Sharing};
use crate::routing::{Account, Attachment, Chores, Kind};
use crate::{Options, OptionsError};

pub(crate) struct Directory {
    pub(crate) default: Arc<Account>,
    by_name: RwLock<BTreeMap<String, Arc<Account>>>,
    /// Held for the whole of a change.
    wiring: Mutex<Wiring>,
}

#[derive(Default)]
struct Wiring {
    provided: BTreeMap<String, AccountOptions>,
    cluster: String,
    imports: HashMap<Terms, Running>,
    /// By importer and exporter. They outlive a change of one import, and so do its open requests.
    answers: HashMap<(String, String), Weak<Answers>>,
    /// By account, its mapped subjects. Leaf nodes must send those up, though nobody subscribes.
    notices: HashMap<String, (Vec<Filter>, Attachment)>,
    chores: Arc<Chores>,
    has_system_services: bool,
    closed: bool,
}

/// An import, which ends when this is dropped.
#[expect(dead_code, reason = "the fields are held for their destructors")]
enum Running {
    Stream(StreamImport),
    Service(ServiceImport),
}

/// What a change did.
#[derive(Default)]
pub(crate) struct Changes {
    /// The accounts that are gone, for the caller to close.
    pub(crate) removed: Vec<Arc<Account>>,
    pub(crate) problems: Vec<OptionsError>,
}

impl Directory {
    pub(crate) fn new(options: &ArcSwap<Options>) -> Self {
        let default = Account::new(DEFAULT);
        let by_name = RwLock::new(BTreeMap::from([(DEFAULT.to_owned(), Arc::clone(&default))]));
        let directory = Self { default, by_name, wiring: Mutex::default() };
        directory.update(options, None, None);
        directory
    }

    pub(crate) fn get(&self, name: &str) -> Option<Arc<Account>> {
        self.by_name.read().get(name).cloned()
    }

    pub(crate) fn all(&self) -> Vec<Arc<Account>> {
        self.by_name.read().values().cloned().collect()
    }

    pub(crate) fn provided(&self, name: &str) -> Option<AccountOptions> {
        self.wiring.lock().provided.get(name).cloned()
    }

    /// From the next [`update`](Self::update) on, every account can ask the system account about itself.
    pub(crate) fn offer_system_services(&self) {
        self.wiring.lock().has_system_services = true;
    }

    /// Follows `options`, and the provided accounts and the cluster's name if they have changed.
    pub(crate) fn update(
        &self,
        options: &ArcSwap<Options>,
        provided: Option<BTreeMap<String, AccountOptions>>,
        cluster: Option<&str>,
    ) -> Changes {
        let wiring = &mut *self.wiring.lock();
        if wiring.closed {
            return Changes::default();
        }
        provided.into_iter().for_each(|provided| wiring.provided = provided);
        cluster.inspect(|cluster| (*cluster).clone_into(&mut wiring.cluster));
        let options = options.load();
        let Blueprint { accounts, mut imports, problems } =
            Blueprint::new(&options, &wiring.provided, &wiring.cluster);
        if let Some(system) = options.system_account.as_ref().filter(|_| wiring.has_system_services)
        {
            imports.extend(accounts.keys().flat_map(|name| super::system::imports(name, system)));
        }

        let mut old = self.by_name.read().clone();
        let mut by_name = BTreeMap::new();
        for (name, (limits, ingress)) in accounts {
            let account = old.remove(&name).unwrap_or_else(|| Account::new(&name));
            wiring.give_notice(&account, ingress.as_ref().map_or(&[], |ingress| &ingress.sources));
            account.configure(limits, ingress);
            by_name.insert(name, account);
        }

        // What is to go ends before anything starts, so that no message crosses twice.
        let open_requests: Vec<_> = wiring.answers.values().filter_map(Weak::upgrade).collect();
        let wanted: HashMap<_, _> = imports.into_iter().collect();
        wiring.imports.retain(|terms, _| wanted.contains_key(terms));
        for (terms, rename) in wanted {
            let ends = (by_name.get(&terms.importer), by_name.get(&terms.import.account));
            if let (Some(importer), Some(exporter)) = ends
                && !wiring.imports.contains_key(&terms)
            {
                let running = match terms.import.kind {
                    Sharing::Stream => Running::Stream(StreamImport::start(
                        exporter,
                        importer,
                        rename,
                        &wiring.chores,
                    )),
                    Sharing::Service => {
                        let answers = wiring.answers_for(importer, exporter);
                        Running::Service(ServiceImport::start(importer, answers, rename, &terms))
                    }
                };
                wiring.imports.insert(terms, running);
            }
        }
        drop(open_requests);
        wiring.notices.retain(|name, _| by_name.contains_key(name));
        wiring.answers.retain(|_, answers| answers.strong_count() > 0);

        *self.by_name.write() = by_name;
        Changes { removed: old.into_values().collect(), problems }
    }

    pub(crate) fn close(&self) {
        self.wiring.lock().closed = true;
        self.all().iter().for_each(|account| account.close());
    }
}

impl Wiring {
    fn give_notice(&mut self, account: &Arc<Account>, mapped: &[Filter]) {
        if self.notices.get(account.name()).map_or(&[][..], |(known, _)| known) != mapped {
            let notice = account.attach_notice(Kind::Service);
            for filter in mapped {
                notice.edit().subscribe(filter.into(), filter.clone(), None);
            }
            self.notices.insert(account.name().to_owned(), (mapped.to_vec(), notice));
        }
    }

    fn answers_for(&mut self, importer: &Arc<Account>, exporter: &Arc<Account>) -> Arc<Answers> {
        let known = self.answers.entry((importer.name().to_owned(), exporter.name().to_owned()));
        let known = known.or_default();
        known.upgrade().unwrap_or_else(|| {
            let answers = Arc::new(Answers::start(importer, exporter));
            *known = Arc::downgrade(&answers);
            answers
        })
    }
}
