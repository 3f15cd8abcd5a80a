//! What a stream says about itself.

use gnatwire_jetstream_api::{
    ApiError, ClusterInfo, ErrorCode, LostData, Page, StreamInfo, StreamInfoPage, StreamInfoRequest,
};
use gnatwire_store::Time;
use gnatwire_subject::Filter;

use super::{Context, Stream, timestamp};

/// The most deleted sequences that are listed. `num_deleted` is always exact.
const MAX_DELETED: usize = 1_000_000;

impl Stream {
    /// Where it and its consumers are, in a cluster.
    pub(crate) fn cluster(&self) -> Option<ClusterInfo> {
        self.group.as_ref().map(super::group::cluster_info)
    }

    pub(crate) fn info(&self, cx: &Context<'_>) -> StreamInfo {
        let mut info = StreamInfo::default();
        (info.config, info.cluster) = (self.config.clone(), self.cluster());
        (info.created, info.ts) = (timestamp(self.created), timestamp(cx.now));
        info.domain.clone_from(&cx.options.domain);
        self.feeds.describe(&mut info, cx.now);

        let (from, to) = (self.store.state(), &mut info.state);
        let known = |time: Time| (time != Time(0)).then(|| timestamp(time));
        (to.messages, to.bytes) = (from.messages, from.bytes);
        (to.first_seq, to.first_ts) = (from.first.0, known(from.first_time));
        (to.last_seq, to.last_ts) = (from.last.0, known(from.last_time));
        (to.num_subjects, to.num_deleted) = (from.subjects, from.deleted);
        to.consumer_count = self.consumers.count();
        let lost = self.store.lost();
        if !lost.sequences.is_empty() {
            let data = to.lost.insert(LostData::default());
            data.msgs = lost.sequences.iter().map(|seq| seq.0).collect();
            data.bytes = lost.bytes;
        }
        info
    }

    pub(crate) fn detailed_info(
        &mut self,
        request: &StreamInfoRequest,
        cx: &Context<'_>,
    ) -> Result<StreamInfoPage, ApiError> {
        let mut answer = StreamInfoPage::default();
        answer.info = self.info(cx);
        if answer.info.cluster.is_none() {
            let leader = Some(cx.options.server_name.clone()).filter(|name| !name.is_empty());
            answer.info.cluster.insert(ClusterInfo::default()).leader = leader;
        }
        let state = &mut answer.info.state;
        if request.deleted_details {
            let deleted = self.store.deleted().flat_map(|range| range.start().0..=range.end().0);
            state.deleted = deleted.take(MAX_DELETED).collect();
        }
        if let Some(Ok(filter)) = request.subjects_filter.as_deref().map(Filter::new) {
            let wanted = request.offset..request.offset.saturating_add(Page::SUBJECTS);
            let mut total = 0;
            let visited = self.store.subjects(&[filter], &mut |subject, count, _| {
                if wanted.contains(&total) {
                    state.subjects.insert(String::from_utf8_lossy(subject).into_owned(), count);
                }
                total += 1;
            });
            visited.map_err(|error| ErrorCode::StreamGeneral.with(error))?;
            if total > 0 {
                answer.page = Page::new(total, request.offset, Page::SUBJECTS);
            }
        }
        Ok(answer)
    }
}
