//! A bounded number of evenly spaced states of a fold, from which any other is a short replay away.

const MOST: usize = 256;

pub struct Milestones<T> {
    /// By position, beginning with zero.
    kept: Vec<(u64, T)>,
    spacing: u64,
}

impl<T> Milestones<T> {
    pub fn new(start: T) -> Self {
        Self { kept: vec![(0, start)], spacing: 32 }
    }

    /// Keeps the state if it is far enough from the last one kept.
    pub fn offer(&mut self, position: u64, state: impl FnOnce() -> T) {
        if self.kept.last().is_some_and(|(last, _)| position < last + self.spacing) {
            return;
        }
        self.kept.push((position, state()));
        if self.kept.len() > MOST {
            self.kept = self.kept.drain(..).step_by(2).collect();
            self.spacing *= 2;
        }
    }

    pub fn first_after(&self, is_early: impl Fn(&T) -> bool) -> Option<&T> {
        self.kept.get(self.kept.partition_point(|(_, state)| is_early(state))).map(|(_, state)| state)
    }

    /// The last state of which `is_early` holds, or else the first.
    pub fn last_where(&self, is_early: impl Fn(&T) -> bool) -> &T {
        &self.kept[self.kept.partition_point(|(_, state)| is_early(state)).saturating_sub(1)].1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_fold_keeps_few_states_and_one_near_every_position() {
        let mut milestones = Milestones::new(0);
        (1..=1_000_000).for_each(|position| milestones.offer(position, || position));
        assert!(milestones.kept.len() <= MOST);
        for wanted in (0..=1_000_000).step_by(997) {
            assert!(wanted - milestones.last_where(|&kept| kept <= wanted) < 1_000_000 / 128);
        }
    }
}
