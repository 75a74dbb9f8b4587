//! What a write does to the rows of one file slice.

use std::ops::Range;
use std::sync::Arc;

use lagoa_parquet::ParquetFile;
use lagoa_table::Result;
use roaring::RoaringTreemap;

use crate::logs::Merged;
use crate::slices::Slice;
use crate::view::View;

/// By position in the base file, or among the log records.
#[derive(Clone, Default)]
pub(super) struct Edits {
    /// The rows that are deleted or replaced.
    pub gone: RoaringTreemap,
    /// Whether every row is among them, before the file is opened to count them.
    pub is_emptied: bool,
    /// In order, with the number of the arrival that takes each one's place.
    pub replaced: Arc<Vec<(u64, u64)>>,
}

impl Edits {
    /// Takes positions that are not replaced yet, each with its arrival.
    pub fn replace(&mut self, mut more: Vec<(u64, u64)>) {
        self.gone.extend(more.iter().map(|(position, _)| *position));
        more.extend_from_slice(&self.replaced);
        more.sort_unstable();
        more.shrink_to_fit();
        self.replaced = Arc::new(more);
    }

    pub fn replaced_in(&self, positions: Range<u64>) -> &[(u64, u64)] {
        let before = |bound| self.replaced.partition_point(|(position, _)| *position < bound);
        &self.replaced[before(positions.start)..before(positions.end)]
    }

    /// The rows that are gone, and that nothing replaces.
    pub fn deleted(&self) -> RoaringTreemap {
        &self.gone - RoaringTreemap::from_iter(self.replaced.iter().map(|(position, _)| *position))
    }
}

#[derive(Clone)]
pub(super) struct EditedSlice {
    pub slice: Arc<Slice>,
    pub base: Edits,
    pub logs: Edits,
}

/// An open file with rows of a slice, or staged ones.
pub(super) struct Part {
    pub file: Arc<ParquetFile>,
    /// The rows that were gone before this write.
    pub hidden: Arc<RoaringTreemap>,
    /// For log records.
    pub merged: Option<Arc<Merged>>,
    pub edits: Edits,
}

impl EditedSlice {
    pub fn new(slice: Arc<Slice>) -> Self {
        Self { slice, base: Edits::default(), logs: Edits::default() }
    }

    pub fn is_emptied(&self) -> bool {
        (self.slice.base.is_none() || self.base.is_emptied)
            && (self.slice.logs.is_empty() || self.logs.is_emptied)
    }

    pub fn is_untouched(&self) -> bool {
        [&self.base, &self.logs].iter().all(|edits| edits.gone.is_empty() && !edits.is_emptied)
    }

    pub async fn open(&self, view: &Arc<View>) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        let logs = match self.slice.logs.is_empty() {
            true => None,
            false => Some(view.table.merged(view.log_reader(), &self.slice).await?),
        };
        if let Some(base) = &self.slice.base {
            let hidden = logs.as_ref().map(|merged| merged.superseded.clone()).unwrap_or_default();
            parts.push(Part {
                file: view.table.open(base).await?,
                hidden,
                merged: None,
                edits: self.base.clone(),
            });
        }
        if let Some(merged) = logs {
            let file = Arc::new(ParquetFile::of_contents(merged.records.clone()).await?);
            parts.push(Part {
                file,
                hidden: merged.lost.clone(),
                merged: Some(merged),
                edits: self.logs.clone(),
            });
        }
        for Part { file, hidden, edits, .. } in &mut parts {
            if std::mem::take(&mut edits.is_emptied) {
                edits.gone.insert_range(..file.rows());
                edits.gone -= hidden.as_ref();
            }
        }
        Ok(parts)
    }

    /// The slice with the edits of `parts`, which [`EditedSlice::open`] gave.
    pub fn with(mut self, parts: Vec<Part>) -> Self {
        for part in parts {
            *(if part.merged.is_some() { &mut self.logs } else { &mut self.base }) = part.edits;
        }
        self
    }
}

impl Part {
    /// Where the row lies in the base file, or the row that it replaced did.
    pub fn origin(&self, position: u64) -> Option<u64> {
        self.merged.as_ref().map_or(Some(position), |merged| merged.origin(position))
    }
}
