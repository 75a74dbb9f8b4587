//! Writes a base file, a row group to a task. A column chunk in which no value changes is copied byte for byte.

use std::ops::Range;
use std::slice::from_ref;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::interleave;
use futures::{StreamExt, TryStreamExt, stream};
use lagoa_parquet::{EncodedGroup, GroupEncoder, position_ranges, positions_within};
use lagoa_table::{Field, Result};

use super::edits::Part;
use super::output::{Output, repeated};
use super::plan::Rows;
use crate::schema::Meta;
use crate::timeline::commit::WriteStat;

const BATCH_ROWS: usize = 8192;

pub(super) async fn rewrite(output: Arc<Output>, parts: Vec<Arc<Part>>) -> Result<WriteStat> {
    let name: Arc<str> =
        format!("{}_{}-0-0_{}.parquet", output.job.group, output.number, output.all.transaction.time).into();
    let page_indexes = parts.iter().all(|part| part.merged.is_some() || part.file.has_page_indexes());
    let mut file = output.parquet(output.location(&name), page_indexes)?;
    if let (Rows::Moved { .. }, Some(order)) =
        (&output.job.rows, parts.first().and_then(|part| part.file.order_mark()))
    {
        file.mark_order(order.into());
    }
    let updated: u64 = parts.iter().map(|part| part.edits.replaced.len() as u64).sum();
    let gone: u64 = parts.iter().map(|part| part.edits.gone.len()).sum();

    let (mut groups, mut first) = (Vec::new(), 0);
    for part in parts {
        let group =
            |group| Group { output: output.clone(), name: name.clone(), part: part.clone(), group, first };
        groups.extend((0..part.file.groups().len()).map(group));
        first += part.file.rows();
    }
    let mut encoded = stream::iter(groups)
        .map(|group| tokio::spawn(group.encode()))
        .buffered(output.all.cores_each)
        .boxed();
    while let Some(group) = encoded.try_next().await? {
        if let Some(group) = group? {
            file.append(group).await?;
        }
    }
    let file = file.finish().await?;
    let is_edited = matches!(output.job.rows, Rows::Edited { .. });
    Ok(WriteStat {
        num_writes: Some(file.rows as i64),
        num_inserts: Some(if output.job.old.is_none() { file.rows as i64 } else { 0 }),
        num_update_writes: Some(updated as i64),
        num_deletes: Some(if is_edited { (gone - updated) as i64 } else { 0 }),
        ..output.stat(&file.location, file.size)
    })
}

struct Group {
    output: Arc<Output>,
    /// The new file's.
    name: Arc<str>,
    part: Arc<Part>,
    group: usize,
    /// How many rows the parts before this one have.
    first: u64,
}

impl Group {
    /// `None` if no row is left.
    async fn encode(self) -> Result<Option<EncodedGroup>> {
        let (output, Part { file, hidden, edits, .. }) = (&self.output, self.part.as_ref());
        let all = file.groups()[self.group].clone();
        let replaced = edits.replaced_in(all.clone());
        let _turn = if replaced.len() > BATCH_ROWS { output.all.turns.acquire().await.ok() } else { None };
        let mut is_kept = vec![true; (all.end - all.start) as usize];
        let lost = positions_within(hidden, all.clone()).chain(positions_within(&edits.gone, all.clone()));
        lost.for_each(|position| is_kept[(position - all.start) as usize] = false);
        replaced.iter().for_each(|(position, _)| is_kept[(position - all.start) as usize] = true);
        let kept = position_ranges(all.clone().filter(|position| is_kept[(position - all.start) as usize]));
        let count = is_kept.iter().filter(|is_kept| **is_kept).count();
        if count == 0 {
            return Ok(None);
        }
        let (positions, arrivals): (Vec<_>, _) =
            replaced.iter().map(|(at, arrival)| (self.first + at, *arrival)).unzip();
        let mut new = output.replacements(arrivals, positions.into_iter(), &self.name).await?;
        let (source, is_whole) =
            (Source { group: file.fetch_all(self.group).await?, kept, replaced }, count == is_kept.len());

        output.all.encoder.learn_from(&source.group);
        let mut group = output.all.encoder.start_group()?;
        let stamped = self.stamp(&source, count, &mut group)?;
        for (at, column) in output.columns().iter().enumerate() {
            // A row is only ever replaced by one with its key.
            let new = new.try_next().await?.filter(|_| at != Meta::Key as usize);
            if stamped.iter().any(|meta| *meta as usize == at) {
                continue;
            }
            let is_same = is_whole && new.as_ref().map_or(Ok(true), |new| source.holds(column, new))?;
            if is_same && group.copy(at, &source.group)? {
                continue;
            }
            match new {
                Some(new) if new.len() == count => group.write_all(at, &[new])?,
                new => source.patch(column, new.as_ref(), |values| group.write(at, values))?,
            }
        }
        group.finish().map(Some)
    }

    /// Writes the meta columns that change in all of the `count` rows, and returns which those are.
    fn stamp(&self, source: &Source, count: usize, group: &mut GroupEncoder) -> Result<Vec<Meta>> {
        let output = &self.output;
        if matches!(output.job.rows, Rows::New { .. } | Rows::Restored { .. }) {
            let mut numbers = source.positions().map(|position| self.first + position);
            for batch in source.group.read(&output.stamp_columns(), &source.kept)? {
                let batch = batch?;
                let stamps = output.stamp(&batch, numbers.by_ref().take(batch.num_rows()), &self.name)?;
                stamps.iter().enumerate().try_for_each(|(at, values)| group.write(at, values))?;
            }
            return Ok(Meta::ALL.into());
        }
        let mut constants = vec![(Meta::FileName, &self.name)];
        constants.extend(
            matches!(output.job.rows, Rows::Moved { .. }).then_some((Meta::Partition, &output.job.partition)),
        );
        constants.retain(|_| output.all.keys.are_stored);
        for (meta, text) in &constants {
            let values = repeated(text, count.min(BATCH_ROWS))?;
            for start in (0..count).step_by(BATCH_ROWS) {
                group.write(*meta as usize, &values.slice(0, BATCH_ROWS.min(count - start)))?;
            }
        }
        Ok(constants.into_iter().map(|(meta, _)| meta).collect())
    }
}

/// The old row group, and what becomes of its rows.
struct Source<'a> {
    group: lagoa_parquet::Group,
    /// Those that stay or are replaced.
    kept: Vec<Range<u64>>,
    replaced: &'a [(u64, u64)],
}

impl Source<'_> {
    fn positions(&self) -> impl Iterator<Item = u64> {
        self.kept.iter().flat_map(Range::clone)
    }

    /// Whether the replaced rows have the values `new` already. The first settles it for most columns that change.
    fn holds(&self, column: &Field, new: &ArrayRef) -> Result<bool> {
        for replaced in [&self.replaced[..1], self.replaced] {
            let (ranges, mut first) = (position_ranges(replaced.iter().map(|(position, _)| *position)), 0);
            for old in self.group.read(from_ref(column), &ranges)? {
                let old = old?;
                if **old.column(0) != *new.slice(first, old.num_rows()) {
                    return Ok(false);
                }
                first += old.num_rows();
            }
        }
        Ok(true)
    }

    /// Shows the column of the kept rows, a batch at a time. The replaced ones have the values `new`, if any.
    fn patch(
        &self,
        column: &Field,
        new: Option<&ArrayRef>,
        mut write: impl FnMut(&ArrayRef) -> Result<()>,
    ) -> Result<()> {
        let (mut positions, mut patches) = (self.positions(), self.replaced.iter().enumerate().peekable());
        for old in self.group.read(from_ref(column), &self.kept)? {
            let old = old?.column(0).clone();
            let Some(new) = new.filter(|_| patches.peek().is_some()) else {
                write(&old)?;
                continue;
            };
            let source = |(row, position): (usize, u64)| {
                patches.next_if(|(_, (at, _))| *at == position).map_or((0, row), |(patch, _)| (1, patch))
            };
            let sources: Vec<_> = (0..old.len()).zip(&mut positions).map(source).collect();
            write(&interleave(&[old.as_ref(), new.as_ref()], &sources)?)?;
        }
        Ok(())
    }
}
