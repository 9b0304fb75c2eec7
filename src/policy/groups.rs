//! When an old-style group is near the cliff.
//!
//! Such a group keeps all its names in one cache entry. Once the entries in use outgrow the metadata cache, every new
//! link reads and writes one of them whole. New links are sampled, and each sample stands for the names since the last.
//!
//! In stock, two groups get there at about 1.4 million short names each, and a link then moves 23 MB.

use crate::{KIB, MIB};

/// The mean bytes of names between samples. Finding a link's group costs about as much as making the link.
const SAMPLE_BYTES: u64 = 8 * KIB;
/// The names in a file's busy groups at which they are converted. The heaps that hold them are up to twice as large
/// and in memory twice, and HDF5's cache holds at most three more doublings.
pub const HUGE_NAMES_BYTES: u64 = 4 * MIB;
/// A smaller group is cheap to reload, and keeps its style and order.
pub const LARGE_GROUP_BYTES: u64 = 128 * KIB;
/// A group is busy if one of this many latest samples fell on it.
const BUSY_SAMPLES: u64 = 128;
/// Converting takes time in proportion to the group, which a few new links do not repay.
const GROWTH_SHARE: u64 = 256;

#[derive(Default)]
pub struct Sampler {
    bytes: u64,
    threshold: u64,
    random: u64,
}

/// What a name takes in a heap.
pub fn heap_bytes(name_length: usize) -> u64 {
    (name_length as u64 + 1).next_multiple_of(8)
}

impl Sampler {
    /// For a link that is sampled, the bytes of names that it stands for.
    #[inline]
    pub fn sample(&mut self, name_length: usize) -> Option<u64> {
        self.bytes += heap_bytes(name_length);
        if self.bytes < SAMPLE_BYTES / 2 + self.threshold {
            return None;
        }
        // At random, or a program that fills groups in turn could show us only one of them.
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        self.threshold = (self.random >> 33) % SAMPLE_BYTES;
        Some(std::mem::take(&mut self.bytes))
    }
}

struct Group {
    address: u64,
    added: u64,
    /// The names that it had besides; unknown until it is measured.
    before: Option<u64>,
    last_sample: u64,
    is_done: bool,
    is_new_style: bool,
}

#[derive(Debug, PartialEq)]
pub enum GroupAction {
    Wait,
    Measure,
    Convert { names: u64 },
}

/// The busy groups of one file.
#[derive(Default)]
pub struct BusyGroups {
    /// The one sampled last is at the end.
    groups: Vec<Group>,
    samples: u64,
}

impl BusyGroups {
    pub fn added(&mut self, address: u64, bytes: u64) {
        self.samples += 1;
        let known = self.groups.iter().position(|group| group.address == address).map(|at| self.groups.remove(at));
        let group = known.unwrap_or(Group {
            address,
            added: 0,
            before: None,
            last_sample: 0,
            is_done: false,
            is_new_style: false,
        });
        self.groups.retain(|group| group.last_sample + BUSY_SAMPLES > self.samples);
        self.groups.push(Group { added: group.added + bytes, last_sample: self.samples, ..group });
    }

    /// About the group sampled last. No group had more names before than the `largest_heap` read from the file.
    pub fn next_action(&self, largest_heap: u64) -> GroupAction {
        let names = |group: &Group| group.added + group.before.unwrap_or(largest_heap);
        // A group that we converted still counts, or the others would each wait until they reach the limit alone.
        let busy: u64 = self.groups.iter().filter(|group| !group.is_new_style).map(names).sum();
        match self.groups.last() {
            Some(group) if !group.is_done && busy >= HUGE_NAMES_BYTES && names(group) >= LARGE_GROUP_BYTES => {
                match group.before {
                    None => GroupAction::Measure,
                    Some(before) if group.added >= before / GROWTH_SHARE => {
                        GroupAction::Convert { names: names(group) }
                    }
                    Some(_) => GroupAction::Wait,
                }
            }
            _ => GroupAction::Wait,
        }
    }

    /// Gives the group sampled last its size, or `None` if it turned out to be new-style.
    pub fn measured(&mut self, names: Option<u64>, largest_heap: u64) {
        if let Some(group) = self.groups.last_mut() {
            group.before = names.map(|names| names.saturating_sub(group.added).min(largest_heap));
            (group.is_new_style, group.is_done) = (names.is_none(), names.is_none());
        }
    }

    /// The group sampled last has had its one try.
    pub fn mark_tried(&mut self) {
        if let Some(group) = self.groups.last_mut() {
            group.is_done = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The link at which a group is first converted, if the nth link goes to `group(n)`.
    fn first_conversion(links: u64, name_length: usize, group: impl Fn(u64) -> u64) -> Option<u64> {
        let (mut sampler, mut groups) = (Sampler::default(), BusyGroups::default());
        (0..links).find(|&n| {
            sampler.sample(name_length).is_some_and(|bytes| {
                groups.added(group(n), bytes);
                groups.measured(Some(0), 0);
                matches!(groups.next_action(0), GroupAction::Convert { .. })
            })
        })
    }

    #[test]
    fn groups_filled_in_turn_are_converted_well_before_the_cliff() {
        for count in [1, 2, 32] {
            let at = first_conversion(4_000_000, 7, |n| n % count).unwrap();
            assert!((520_000..900_000).contains(&at), "{count} groups: at {at}");
        }
    }

    #[test]
    fn modest_groups_filled_one_after_another_are_left_alone() {
        assert_eq!(first_conversion(4_000_000, 7, |n| n / 100_000), None);
    }

    #[test]
    fn a_huge_group_that_existed_is_converted_once_it_really_grows() {
        let mut groups = BusyGroups::default();
        groups.added(1, 8 * KIB);
        assert_eq!((groups.next_action(MIB), groups.next_action(23 * MIB)), (GroupAction::Wait, GroupAction::Measure));
        groups.measured(Some(20 * MIB), 23 * MIB);
        assert_eq!(groups.next_action(23 * MIB), GroupAction::Wait);
        groups.added(1, 80 * KIB);
        assert_eq!(groups.next_action(23 * MIB), GroupAction::Convert { names: 20 * MIB + 80 * KIB });
    }
}
