//! Replaces a credential in three steps: everyone accepts the new one, then uses it, then drops the old one.

use serde::{Deserialize, Serialize};

/// Old values that are accepted at once. Beyond that, the oldest ends early.
const MOST_PREVIOUS: usize = 4;

/// Times are in seconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Staged<T> {
    pub current: T,
    /// With the time of the switch, once everyone accepts it. Likewise, each previous value with its end.
    next: Option<(T, Option<i64>)>,
    previous: Vec<(T, Option<i64>)>,
}

/// How long to wait before the switch, and before the old value is dropped, in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Waits {
    pub before: i64,
    pub after: i64,
}

impl<T: PartialEq> Staged<T> {
    pub fn new(current: T) -> Self {
        Self { current, next: None, previous: Vec::new() }
    }

    /// Everything that must be accepted now.
    pub fn all(&self) -> impl Iterator<Item = &T> {
        [&self.current]
            .into_iter()
            .chain(self.next.iter().chain(&self.previous).map(|(value, _)| value))
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut T> {
        [&mut self.current]
            .into_iter()
            .chain(self.next.iter_mut().chain(&mut self.previous).map(|(value, _)| value))
    }

    pub fn next(&self) -> Option<&T> {
        self.next.as_ref().map(|(next, _)| next)
    }

    pub fn switches_at(&self) -> Option<i64> {
        self.next.as_ref()?.1
    }

    pub fn is_changing(&self) -> bool {
        self.next.is_some() || !self.previous.is_empty()
    }

    /// Its steps and their times, without the values.
    pub fn schedule(&self) -> Staged<()> {
        let time = |(_, time): &(T, Option<i64>)| ((), *time);
        Staged {
            current: (),
            next: self.next.as_ref().map(time),
            previous: self.previous.iter().map(time).collect(),
        }
    }

    pub fn aim(&mut self, wanted: T) {
        if self.next() != Some(&wanted) {
            self.next = (wanted != self.current).then_some((wanted, None));
        }
    }

    /// Skips the first step, for a value that clients have already.
    pub fn switch_to(&mut self, wanted: T) {
        self.next = None;
        self.previous.insert(0, (std::mem::replace(&mut self.current, wanted), None));
        self.previous.truncate(MOST_PREVIOUS);
    }

    /// Takes the steps that are due. Call it only while every node has the present state.
    pub fn advance(&mut self, now: i64, waits: Waits) {
        // A shorter wait brings a deadline forward, and a longer one never puts it off.
        let is_due = |deadline: &mut Option<i64>, wait: i64| {
            *deadline.insert(deadline.unwrap_or(i64::MAX).min(now + wait)) <= now
        };
        self.previous.retain_mut(|(_, end)| !is_due(end, waits.after));
        if let Some((next, _)) = self.next.take_if(|(_, switch)| is_due(switch, waits.before)) {
            self.switch_to(next);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_accepted_before_it_is_used_and_for_a_while_after() {
        let mut staged = Staged::new('a');
        staged.aim('b');
        let states = [0, 9, 10, 11, 30, 31].map(|now| {
            staged.advance(now, Waits { before: 10, after: 20 });
            staged.all().collect::<String>()
        });
        assert_eq!(states, ["ab", "ab", "ba", "ba", "ba", "b"]);
    }

    #[test]
    fn a_wait_that_has_begun_can_be_shortened_but_not_lengthened() {
        let accepted = |steps: [(i64, i64); 4]| {
            let mut staged = Staged::new('a');
            staged.aim('b');
            staged.advance(0, Waits { before: 0, after: 0 });
            steps.map(|(now, after)| {
                staged.advance(now, Waits { before: 0, after });
                staged.all().collect::<String>()
            })
        };
        assert_eq!(accepted([(0, 300), (10, 5), (14, 5), (15, 5)]), ["ba", "ba", "ba", "b"]);
        assert_eq!(accepted([(0, 5), (1, 300), (4, 300), (5, 300)]), ["ba", "ba", "ba", "b"]);
    }

    #[test]
    fn a_change_that_is_taken_back_leaves_nothing() {
        let mut staged = Staged::new('a');
        staged.aim('b');
        staged.aim('a');
        assert!(!staged.is_changing());
    }
}
