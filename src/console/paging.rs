//! One page of a long list.

use super::Fields;

const SIZE: usize = 50;

pub struct Paged<T> {
    pub items: Vec<T>,
    pub total: usize,
    /// How many come before this page.
    pub skipped: usize,
    pub previous: Option<String>,
    pub next: Option<String>,
}

impl<T> Paged<T> {
    /// The page that the query asks for, or the nearest that there is.
    pub fn of(all: impl IntoIterator<Item = T>, query: &Fields) -> Self {
        let all = Vec::from_iter(all);
        let (total, last) = (all.len(), all.len().div_ceil(SIZE).max(1));
        let page = query.text("page").parse().unwrap_or(1_usize).clamp(1, last);
        let skipped = (page - 1) * SIZE;
        Self {
            items: all.into_iter().skip(skipped).take(SIZE).collect(),
            total,
            skipped,
            previous: (page > 1).then(|| query.with("page", page - 1)),
            next: (page < last).then(|| query.with("page", page + 1)),
        }
    }

    /// The same page, with its items made ready to show.
    pub fn showing<U>(&self, items: Vec<U>) -> Paged<U> {
        let (previous, next) = (self.previous.clone(), self.next.clone());
        Paged { items, total: self.total, skipped: self.skipped, previous, next }
    }
}
