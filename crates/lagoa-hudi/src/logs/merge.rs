//! Merges a file slice's log records with one another, and then with its base file, as Hudi's readers do.
//!
//! Rows are not copied: the outcome is a mask of the base file and a mask of the records. Only a partial
//! update makes a new row, which follows the records. The work is done for one share of the keys at a time.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::compute::interleave;
use lagoa_parquet::{ParquetFile, common_footer};
use lagoa_table::{Contents, Error, Result};
use roaring::RoaringTreemap;

use super::LogReader;
use super::extent::{Chain, Extent};
use super::records::{Identity, Records, Version};
use super::transcode::Transcoder;
use crate::definition::Definition;
use crate::key_set::{KeySet, Share, shares};
use crate::keys::Rank;
use crate::rows;
use crate::slices::Slice;

/// How many partial updates are completed at once.
const COMPLETED_ROWS: usize = 32 << 10;
const NO_ORIGIN: u64 = u64::MAX;

pub(crate) struct Merged {
    /// The base file's rows that a record replaces or deletes.
    pub superseded: Arc<RoaringTreemap>,
    /// The records as a Parquet file, in an order that every merge of the slice repeats.
    pub records: Arc<Chain>,
    /// Those of them that do not survive.
    pub lost: Arc<RoaringTreemap>,
    origins: Vec<u64>,
}

impl Merged {
    /// The position of the base file's row that a surviving record replaces.
    pub fn origin(&self, record: u64) -> Option<u64> {
        Some(self.origins[record as usize]).filter(|origin| *origin != NO_ORIGIN)
    }

    /// About what it costs to keep, in bytes.
    pub fn weight(&self) -> u64 {
        self.records.weight() + size_of_val(&self.origins[..]) as u64 + 4096
    }
}

/// What the versions of one record come to so far.
struct Outcome {
    winner: Version,
    /// The rows that give the columns which the winner lacks, the best first.
    beneath: Vec<u64>,
    origin: Option<u64>,
}

struct Merger<'a> {
    definition: &'a Definition,
    records: &'a Records,
    base: Option<Arc<ParquetFile>>,
}

pub(crate) async fn merge(reader: &LogReader, slice: &Slice) -> Result<Merged> {
    let records = Records::read(reader, slice).await?;
    let base = match &slice.base {
        Some(base) if records.count() > 0 => Some(reader.table.open(base).await?),
        _ => None,
    };
    let merger = Merger { definition: &reader.definition, records: &records, base };
    let (mut superseded, mut survivors) = (RoaringTreemap::new(), RoaringTreemap::new());
    let (mut origins, mut completed) = (Vec::new(), Transcoder::new(&records.columns)?);
    for share in shares(records.count()) {
        let mut outcomes = merger.reduce(share).await?;
        merger.meet_base(&mut outcomes).await?;
        superseded |= RoaringTreemap::from_iter(outcomes.iter().filter_map(|outcome| outcome.origin));
        // Only now has the footer's count of rows been borne out.
        origins.resize(origins.len().max(records.file.rows() as usize), NO_ORIGIN);
        let (mut whole, mut partial) = (Vec::new(), Vec::new());
        for outcome in &outcomes {
            let (Some(row), origin) = (outcome.winner.row, outcome.origin.unwrap_or(NO_ORIGIN)) else {
                continue;
            };
            if records.sets(row).is_some() {
                survivors.insert(origins.len() as u64);
                origins.push(origin);
                partial.push(outcome);
            } else {
                origins[row as usize] = origin;
                whole.push(row);
            }
        }
        whole.sort_unstable();
        survivors |= RoaringTreemap::from_iter(whole);
        for outcomes in partial.chunks(COMPLETED_ROWS) {
            completed.push(merger.complete(outcomes).await?)?;
        }
    }
    let lost = Arc::new(rows::all(origins.len() as u64) - survivors);
    let records =
        if completed.rows == 0 { records.contents.clone() } else { extended(&records, completed).await? };
    Ok(Merged { superseded: Arc::new(superseded), records, lost, origins })
}

/// The file of `records`, with more rows after them.
async fn extended(records: &Records, more: Transcoder<'_>) -> Result<Arc<Chain>> {
    let name = records.contents.location();
    let more = more.finish(name.clone())?;
    let file = ParquetFile::of_contents(Arc::new(more.clone())).await?;
    let footer = common_footer(&[(&records.file, records.contents.size()), (&file, more.size())])
        .ok_or_else(|| Error::internal("completed records cannot follow their partial updates"))?;
    let extents = records.contents.extents().chain([more, Extent::held(name.clone(), footer)]);
    Ok(Arc::new(Chain::new(name.clone(), extents)))
}

/// A rank that is absent, or that cannot be compared, leaves it to the order of the commits.
fn later_wins(earlier: Option<&Rank>, later: Option<&Rank>) -> bool {
    let Some((earlier, later)) = earlier.zip(later) else { return true };
    let are_alike = earlier
        .iter()
        .zip(later)
        .all(|(a, b)| a.as_ref().zip(b.as_ref()).is_none_or(|(a, b)| a.is_comparable_with(b)));
    !are_alike || later >= earlier
}

impl Outcome {
    fn add(&mut self, later: Version, records: &Records) {
        let earlier = &self.winner;
        let is_gone = earlier.row.is_none() && later.row.is_none() && earlier.rank.is_none();
        let wins = !is_gone && later_wins(earlier.rank.as_ref(), later.rank.as_ref());
        match earlier.row.zip(later.row) {
            Some((earlier, later)) if wins && records.sets(later).is_some() => {
                self.beneath.insert(0, earlier)
            }
            Some((earlier, later)) if !wins && records.sets(earlier).is_some() => self.beneath.push(later),
            _ if wins => self.beneath.clear(),
            _ => {}
        }
        if wins {
            self.winner = later;
        }
    }
}

impl Merger<'_> {
    /// One outcome for each record of the share, in the order of their origins.
    async fn reduce(&self, share: Share) -> Result<Vec<Outcome>> {
        let by_position = self.base.as_ref().is_some_and(|base| self.records.have_positions(base.rows()));
        let (mut known, mut outcomes) = (KeySet::default(), Vec::<Outcome>::new());
        let wanted = |identity: Identity| match identity {
            Identity::Key(key) => share.has(key),
            Identity::Position(position) => share.has_position(position),
        };
        let add = |identity: Identity, winner: Version| {
            let (earlier, origin) = match identity {
                Identity::Key(key) => (known.add(key), None),
                Identity::Position(position) => (known.add(position.to_le_bytes()), Some(position)),
            };
            match earlier {
                Some(at) => outcomes[at].add(winner, self.records),
                None => outcomes.push(Outcome { winner, beneath: Vec::new(), origin }),
            }
        };
        self.records.visit(self.definition, by_position, wanted, add).await?;
        if let Some(base) = self.base.as_ref().filter(|_| !by_position) {
            // A record meets the first row of the base file that has its key.
            let keys = &self.definition.keys;
            rows::visit((0, base), &keys.columns(), None, |batch, positions| {
                for (key, position) in keys.of(batch)?.iter().zip(positions) {
                    if let Some(at) = key.filter(|key| share.has(key)).and_then(|key| known.find(key)) {
                        outcomes[at].origin.get_or_insert(*position);
                    }
                }
                Ok(())
            })
            .await?;
        }
        outcomes.sort_unstable_by_key(|outcome| (outcome.origin.unwrap_or(NO_ORIGIN), outcome.winner.row));
        Ok(outcomes)
    }

    /// Drops the outcomes that lose to the base file's rows.
    async fn meet_base(&self, outcomes: &mut Vec<Outcome>) -> Result<()> {
        let ordering = &self.definition.ordering;
        let Some(base) = self.base.as_ref().filter(|_| !ordering.is_empty()) else { return Ok(()) };
        let origins: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.origin).collect();
        let (ranks, mut met) =
            (ordering.ranks(&rows::at(base, &ordering.columns, &origins).await?)?, 0..origins.len());
        outcomes.retain(|outcome| {
            met.next().is_none_or(|row| later_wins(Some(&ranks.at(row)), outcome.winner.rank.as_ref()))
        });
        Ok(())
    }

    /// The whole rows of partial updates. Each column comes from the best version that sets it.
    async fn complete(&self, outcomes: &[&Outcome]) -> Result<Vec<ArrayRef>> {
        let (mut versions, mut spans, mut origins) = (Vec::new(), Vec::new(), Vec::new());
        for outcome in outcomes {
            let start = versions.len();
            versions.extend(outcome.winner.row);
            versions.extend(&outcome.beneath);
            spans.push(start..versions.len());
            origins.extend(outcome.origin);
        }
        let new = rows::at(&self.records.file, &self.records.columns, &versions).await?;
        let old = match &self.base {
            Some(base) => rows::at(base, &self.records.columns, &origins).await?,
            None => new.slice(0, 0),
        };
        let sets: Vec<_> = versions.iter().map(|row| self.records.sets(*row)).collect();
        let column = |at: usize| {
            let best = |(outcome, span): (usize, &std::ops::Range<usize>)| {
                let version = span
                    .clone()
                    .find(|version| sets[*version].is_none_or(|sets| sets.get(at) != Some(&false)));
                version.map_or(if outcome < origins.len() { (1, outcome) } else { (2, 0) }, |version| {
                    (0, version)
                })
            };
            let null = new_null_array(new.column(at).data_type(), 1);
            Ok(interleave(
                &[new.column(at), old.column(at), &null],
                &Vec::from_iter(spans.iter().enumerate().map(best)),
            )?)
        };
        (0..new.num_columns()).map(column).collect()
    }
}
