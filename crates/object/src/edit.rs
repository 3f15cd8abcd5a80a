//! Changes to records alone: metadata, names, links and deletes.

use gnatwire_jetstream_api::ErrorCode;
use jiff::Timestamp;

use crate::record::Record;
use crate::slot::{MAX_ATTEMPTS, to_the_end};
use crate::{Bucket, Error, Info, Link, Metadata};

impl Bucket {
    /// Replaces the metadata of the object or link called `name`. Another name in `metadata` renames
    /// it, as [`rename`](Self::rename) does.
    pub async fn update_metadata(&self, name: &str, metadata: Metadata) -> Result<Info, Error> {
        to_the_end(self.clone().edit(name.to_owned(), move |old| *old = metadata.clone())).await
    }

    /// Gives an object or link a name that is free. Its id stays, and no content moves. A watch
    /// sees it appear under the new name, and then go under the old. Links to it are not changed.
    pub async fn rename(&self, name: &str, new_name: &str) -> Result<Info, Error> {
        let new_name = new_name.to_owned();
        to_the_end(self.clone().edit(name.to_owned(), move |old| old.name.clone_from(&new_name)))
            .await
    }

    /// Makes a link to `target`, which may be in another bucket, and may not be a link itself. The
    /// link leads to whatever has the target's name. It may replace a link, but not an object.
    pub async fn link(&self, metadata: impl Into<Metadata>, target: &Info) -> Result<Info, Error> {
        let metadata = metadata.into();
        if target.link.is_some() {
            return Err(Error::Invalid("a link may not lead to another link"));
        }
        if target.bucket == self.name() && target.name() == metadata.name {
            return Err(Error::Invalid("a link may not lead to itself"));
        }
        let link = Link { bucket: target.bucket.clone(), name: Some(target.name().to_owned()) };
        self.add_link(metadata, link).await
    }

    /// Makes a link to a whole bucket. It may replace a link, but not an object.
    pub async fn link_bucket(
        &self,
        metadata: impl Into<Metadata>,
        target: &Self,
    ) -> Result<Info, Error> {
        self.add_link(metadata.into(), Link { bucket: target.name().to_owned(), name: None }).await
    }

    /// Removes an object and its content, or a link but not its target. Fails with
    /// [`Error::NotFound`] unless the name is in use or has been deleted before.
    pub async fn delete(&self, name: &str) -> Result<(), Error> {
        to_the_end(self.clone().remove(name.to_owned())).await
    }

    async fn add_link(&self, metadata: Metadata, link: Link) -> Result<Info, Error> {
        let name = metadata.name.clone();
        let info = Info { link: Some(link), ..Info::empty(self.name(), metadata) };
        for _ in 0..MAX_ATTEMPTS {
            let slot = self.slot(&name).await?;
            if slot.live()?.is_some_and(|there| there.link.is_none()) {
                return Err(Error::Exists(name));
            }
            if self.swap(slot.sequence, &Record::Live(info.clone())).await?.is_some() {
                return Ok(info);
            }
        }
        Err(Error::Conflict(name))
    }

    async fn edit(self, name: String, change: impl Fn(&mut Metadata)) -> Result<Info, Error> {
        for _ in 0..MAX_ATTEMPTS {
            let old = self.slot(&name).await?;
            let Some(mut info) = old.live()?.cloned() else { return Err(Error::NotFound(name)) };
            change(&mut info.metadata);
            info.modified = Timestamp::now();
            let record = Record::Live(info.clone());
            if info.name() == name {
                match self.swap(old.sequence, &record).await? {
                    Some(_) => return Ok(info),
                    None => continue,
                }
            }
            // The new name comes first: a crash in between leaves two names, not none.
            let new = self.slot(info.name()).await?;
            if new.live()?.is_some() {
                return Err(Error::Exists(info.metadata.name));
            }
            let Some(taken) = self.swap(new.sequence, &record).await? else { continue };
            let freed = self.swap(old.sequence, &self.vacancy(&name)).await;
            if let Ok(Some(_)) = freed {
                return Ok(info);
            }
            // Whoever changed the old name has removed the chunks, or still needs them. Only if
            // there was no answer may the new name be the only one.
            if freed.as_ref().err().is_none_or(|error| !error.is_unanswered()) {
                self.swap(taken, &self.vacancy(info.name())).await?;
            }
            return freed.and(Err(Error::Conflict(name)));
        }
        Err(Error::Conflict(name))
    }

    async fn remove(self, name: String) -> Result<(), Error> {
        let mut made_room = false;
        for _ in 0..MAX_ATTEMPTS {
            let slot = self.slot(&name).await?;
            let tombstone = match &slot.record {
                None => return Err(Error::NotFound(name)),
                Some(Ok(Record::Deleted(_))) => return Ok(()),
                Some(Ok(Record::Live(info))) if slot.content().is_some() => {
                    Record::tombstone(info.clone())
                }
                Some(_) => self.vacancy(&name),
            };
            match (self.swap(slot.sequence, &tombstone).await, slot.content()) {
                (Ok(None), _) => {}
                (Ok(Some(_)), Some(id)) => return self.remove_chunks(id).await,
                (Ok(Some(_)), None) => return Ok(()),
                // A full bucket has no room for the tombstone until the chunks have gone.
                (Err(error), Some(id)) if is_full(&error) && !made_room => {
                    self.remove_chunks(id).await?;
                    made_room = true;
                }
                (Err(error), _) => return Err(error),
            }
        }
        Err(Error::Conflict(name))
    }

    /// A tombstone with an id of its own, since other clients purge the chunks that one names.
    fn vacancy(&self, name: &str) -> Record {
        Record::Deleted(Info::empty(self.name(), Metadata::new(name)))
    }
}

fn is_full(error: &Error) -> bool {
    let Error::JetStream(error) = error else { return false };
    error.api().is_some_and(|api| match api.kind() {
        Some(ErrorCode::StreamStoreFailed) => api.description.starts_with("maximum"),
        kind => matches!(
            kind,
            Some(ErrorCode::AccountResourcesExceeded | ErrorCode::InsufficientResources)
        ),
    })
}
