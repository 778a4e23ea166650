//! What a subscriber can hear of, and where that waits until it is read.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Notify;

pub const MAX_URI_BYTES: usize = 2048;
/// Beyond this many unread changes, one within a subscribed resource counts as a change of the whole.
const DETAILED: usize = 128;
const MAX_UNREAD: usize = 2 * DETAILED;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Topic {
    /// The list of them.
    Resources,
    Prompts,
    Resource(Arc<str>),
}

impl Topic {
    /// A server may report a change of a part of the resource that was subscribed to.
    pub fn covers(&self, changed: &Self) -> bool {
        let (Self::Resource(whole), Self::Resource(part)) = (self, changed) else { return self == changed };
        part.strip_prefix(&**whole)
            .is_some_and(|rest| rest.is_empty() || whole.ends_with('/') || rest.starts_with(['/', '#', '?']))
    }
}

/// A notice says only that something changed, so repeats are merged and a slow reader holds nobody up.
#[derive(Default)]
pub struct Mailbox {
    unread: Mutex<VecDeque<Topic>>,
    arrival: Notify,
}

impl Mailbox {
    pub fn post(&self, subscribed: &Topic, changed: &Topic) {
        let mut unread = self.unread.lock();
        let is_long = matches!(changed, Topic::Resource(uri) if uri.len() > MAX_URI_BYTES);
        let notice = if is_long || unread.len() >= DETAILED { subscribed } else { changed };
        if !unread.contains(notice) {
            if unread.len() == MAX_UNREAD {
                unread.pop_front();
            }
            unread.push_back(notice.clone());
        }
        self.arrival.notify_one();
    }

    pub async fn next(&self) -> Topic {
        loop {
            if let Some(topic) = self.unread.lock().pop_front() {
                return topic;
            }
            self.arrival.notified().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resource(uri: &str) -> Topic {
        Topic::Resource(uri.into())
    }

    #[test]
    fn a_resource_covers_its_parts_and_not_its_neighbours() {
        let covered = ["a://b", "a://b/c", "a://b#c", "a://bc", "a://"];
        assert_eq!(
            covered.map(|uri| resource("a://b").covers(&resource(uri))),
            [true, true, true, false, false]
        );
    }

    #[test]
    fn a_flood_of_changes_becomes_one_of_the_whole() {
        let (mailbox, whole) = (Mailbox::default(), resource("a://b"));
        (0..1000).for_each(|part| mailbox.post(&whole, &resource(&format!("a://b/{part}"))));
        let unread = mailbox.unread.lock();
        assert!(unread.len() == DETAILED + 1 && unread.back() == Some(&whole));
    }
}
