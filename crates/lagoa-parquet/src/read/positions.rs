//! Rising positions of rows in a file.

use std::borrow::Cow;
use std::ops::Range;

use arrow::array::UInt32Array;
use arrow::buffer::BooleanBuffer;
use roaring::RoaringTreemap;

#[derive(Debug, Clone)]
pub enum Positions<'a> {
    Run(Range<u64>),
    Listed(Cow<'a, [u64]>),
}

impl FromIterator<u64> for Positions<'static> {
    fn from_iter<I: IntoIterator<Item = u64>>(positions: I) -> Self {
        Self::Listed(positions.into_iter().collect())
    }
}

impl Positions<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Run(run) => (run.end - run.start) as usize,
            Self::Listed(listed) => listed.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        let (run, listed) = match self {
            Self::Run(run) => (run.clone(), &[][..]),
            Self::Listed(listed) => (0..0, listed.as_ref()),
        };
        run.chain(listed.iter().copied())
    }

    /// From the first to the last.
    pub(super) fn span(&self) -> Range<u64> {
        match self {
            Self::Run(run) => run.clone(),
            Self::Listed(listed) => listed.first().zip(listed.last()).map_or(0..0, |(a, z)| *a..z + 1),
        }
    }

    pub(super) fn within(&self, range: Range<u64>) -> Positions<'_> {
        match self {
            Self::Run(run) => {
                let start = run.start.max(range.start);
                Positions::Run(start..run.end.min(range.end).max(start))
            }
            Self::Listed(listed) => {
                let [start, end] =
                    [range.start, range.end].map(|edge| listed.partition_point(|at| *at < edge));
                Positions::Listed(listed[start..end].into())
            }
        }
    }

    /// Those whose bits are set in `kept`.
    pub fn filter(&self, kept: &BooleanBuffer) -> Positions<'static> {
        let mut left = Vec::with_capacity(kept.count_set_bits());
        match self {
            Self::Run(run) => left.extend(kept.set_indices().map(|at| run.start + at as u64)),
            Self::Listed(listed) => left.extend(kept.set_indices().map(|at| listed[at])),
        }
        Positions::Listed(left.into())
    }

    /// The index of each in `all`, which holds them.
    pub fn places_in(&self, all: &Positions) -> UInt32Array {
        let mut places = Vec::with_capacity(self.len());
        match all {
            Positions::Run(run) => {
                self.iter().for_each(|position| places.push((position - run.start) as u32))
            }
            Positions::Listed(all) => {
                let mut place = 0;
                self.iter().for_each(|position| {
                    place += all[place..].iter().take_while(|other| **other < position).count();
                    places.push(place as u32);
                });
            }
        }
        places.into()
    }
}

/// Those of `positions` that lie in `range`.
pub fn positions_within(positions: &RoaringTreemap, range: Range<u64>) -> impl Iterator<Item = u64> + Send {
    let mut positions = positions.iter();
    positions.advance_to(range.start);
    positions.take_while(move |position| *position < range.end)
}

/// Sorted positions as the fewest ranges that hold exactly them.
pub fn position_ranges(positions: impl IntoIterator<Item = u64>) -> Vec<Range<u64>> {
    let mut ranges: Vec<Range<u64>> = Vec::new();
    for position in positions {
        match ranges.last_mut() {
            Some(last) if last.end == position => last.end += 1,
            _ => ranges.push(position..position + 1),
        }
    }
    ranges
}
