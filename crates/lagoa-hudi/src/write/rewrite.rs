//! Writes a base file, a row group to a task. A column chunk in which no value changes is copied byte for byte.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, BooleanArray};
use futures::{StreamExt, TryStreamExt, stream};
use lagoa_parquet::{EncodedGroup, GroupEncoder, Patch, position_ranges, positions_within};
use lagoa_table::Result;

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
        let (positions, arrivals): (Vec<_>, _) = replaced.iter().copied().unzip();
        let numbers = Vec::from_iter(positions.iter().map(|at| self.first + at));
        let mut new = output.replacements(arrivals, numbers.into_iter(), &self.name).await?;
        let (source, is_kept) = (file.fetch_all(self.group).await?, BooleanArray::from(is_kept));

        output.all.encoder.learn_from(&source);
        let mut group = output.all.encoder.start_group()?;
        let stamped = self.stamp(&source, &kept, count, &mut group)?;
        for (at, column) in output.columns().iter().enumerate() {
            // A row is only ever replaced by one with its key.
            let new = new.try_next().await?.filter(|_| at != Meta::Key as usize);
            if stamped.iter().any(|meta| *meta as usize == at) {
                continue;
            }
            let patch = new.as_ref().map(|values| Patch { positions: &positions, values });
            let is_same =
                count == is_kept.len() && patch.map_or(Ok(true), |patch| source.holds(column, patch))?;
            if is_same && group.copy(at, &source)? {
                continue;
            }
            match &new {
                Some(new) if new.len() == count => group.write_all(at, std::slice::from_ref(new))?,
                _ => source.patched(column, &is_kept, patch, |values| group.write(at, values))?,
            }
        }
        group.finish().map(Some)
    }

    /// Writes the meta columns that change in all of the `count` rows that are `kept`, and returns which those are.
    fn stamp(
        &self,
        source: &lagoa_parquet::Group,
        kept: &[Range<u64>],
        count: usize,
        group: &mut GroupEncoder,
    ) -> Result<Vec<Meta>> {
        let output = &self.output;
        if matches!(output.job.rows, Rows::New { .. } | Rows::Restored { .. }) {
            let mut numbers = kept.iter().flat_map(Range::clone).map(|position| self.first + position);
            for batch in source.read(&output.stamp_columns(), kept)? {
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
