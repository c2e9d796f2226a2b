//! How much independent evidence a set of frames holds, and whether it shows both turns.

use std::collections::{BTreeSet, HashMap};

use crate::policy::Level;

/// One turn is rare when the other has more than this many times its frames.
const RARE_RATIO: usize = 3;

/// Numbers values from 0 in the order that they first appear.
pub(crate) fn numbered<T: std::hash::Hash + Eq>(values: impl IntoIterator<Item = T>) -> Vec<usize> {
    let mut known = HashMap::new();
    let number = |value| {
        let next = known.len();
        *known.entry(value).or_insert(next)
    };
    values.into_iter().map(number).collect()
}

/// Whether left or right is so scarce that a model which can't turn that way would not be found out.
pub(crate) fn is_one_sided(labels: &[Level]) -> bool {
    let [left, _, right] = super::tally(labels.iter().copied());
    left.max(right) > RARE_RATIO * left.min(right)
}

/// The labels of the frames, and then of their mirror images.
pub(crate) fn with_mirrors(labels: &[Level]) -> Vec<Level> {
    labels.iter().copied().chain(labels.iter().map(|label| label.opposite())).collect()
}

/// Numbers each sample's independent unit from 0: its episode, or else its piece. Episodes of the same pieces are one.
pub(crate) fn units(episodes: &[Option<&str>], pieces: &[usize]) -> Vec<usize> {
    let groups = numbered(episodes.iter().zip(pieces).map(|(episode, piece)| episode.ok_or(piece)));
    let mut contents = vec![BTreeSet::new(); groups.iter().max().map_or(0, |last| last + 1)];
    for (&group, &piece) in groups.iter().zip(pieces) {
        contents[group].insert(piece);
    }
    let distinct = numbered(&contents);
    groups.iter().map(|&group| distinct[group]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copied_episode_or_picture_is_no_new_unit() {
        let episodes = [Some("a"), Some("a"), Some("b"), Some("b"), Some("c"), Some("c"), None, None];
        assert_eq!(units(&episodes, &[0, 1, 0, 2, 1, 0, 3, 3]), [0, 0, 1, 1, 0, 0, 2, 2]);
    }
}
