//! A scan and its files as the executors of a cluster are sent them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::physical_plan::PlanProperties;
use lagoa_table::wire::{self, Blob};
use lagoa_table::{DataFile, Host, Location, Metadata, Predicate, Result};
use serde::{Deserialize, Serialize};

use super::pieces::{Output, Piece, Plan, Pushed};
use super::{ScanExec, Source};
use crate::catalog::Format;
use crate::cluster::{Needs, Site, pack_expr};

/// Some files of a [`Source`], with all that it takes to read them without the log.
#[derive(Serialize, Deserialize)]
pub(crate) struct PackedFiles {
    name: String,
    metadata: Arc<Metadata>,
    files: wire::Files,
    /// The table, what its codec has to say of the files, and those of them that are sorted.
    table: Option<(Format, Location, Blob, Vec<Location>)>,
}

impl PackedFiles {
    pub(crate) async fn of(source: &Source, files: &[DataFile], needs: &mut Needs) -> Result<Self> {
        needs.files(files.iter().map(DataFile::location));
        let table = match &source.table {
            Some(table) => {
                needs.table(table);
                let overlaid: Vec<_> =
                    files.iter().filter(|file| file.may_have_overlays()).cloned().collect();
                let sorted =
                    files.iter().filter(|file| source.is_sorted(file)).map(DataFile::location).collect();
                let detached = match overlaid.is_empty() {
                    true => Blob::new(),
                    false => table.log.detach(&table.snapshot, &overlaid).await?,
                };
                Some((Format::named(table.log.format())?, table.log.root().clone(), detached, sorted))
            }
            None => {
                needs.sight_of(files.first().map(DataFile::location));
                None
            }
        };
        Ok(Self {
            name: source.name.clone(),
            metadata: source.metadata.clone(),
            files: wire::Files::of(files)?,
            table,
        })
    }

    pub(crate) fn open(self, host: &Host) -> Result<(Arc<Source>, Vec<DataFile>)> {
        let mut source = Source::new(self.name, host.clone(), self.metadata, None);
        if let Some((format, root, detached, sorted)) = self.table {
            source.sorted = sorted.into_iter().collect();
            source.detached =
                (!detached.is_empty()).then(|| format.detached(host.clone(), root, &detached)).transpose()?;
        }
        Ok((Arc::new(source), self.files.into_files()?))
    }
}

/// What all partitions of a scan have in common.
#[derive(Serialize, Deserialize)]
pub(crate) struct PackedScan {
    outputs: Vec<Output>,
    filter: Predicate,
    kept: usize,
    skipped: usize,
    all: SchemaRef,
    shown: Vec<usize>,
    filters: Vec<Blob>,
}

#[derive(Serialize, Deserialize)]
struct Share {
    files: PackedFiles,
    ids: Vec<i32>,
    /// For each partition. They index `files`.
    pieces: BTreeMap<usize, Vec<Piece>>,
}

impl ScanExec {
    pub(crate) fn packed(&self) -> Result<PackedScan> {
        let Plan { outputs, filter, kept, skipped, .. } = self.plan.as_ref();
        Ok(PackedScan {
            outputs: outputs.clone(),
            filter: filter.clone(),
            kept: *kept,
            skipped: *skipped,
            all: self.pushed.all.clone(),
            shown: self.pushed.shown.clone(),
            filters: self.filters.iter().map(pack_expr).collect::<Result<_>>()?,
        })
    }

    pub(crate) async fn share(&self, partitions: Range<usize>, needs: &mut Needs) -> Result<Blob> {
        let mut pieces: BTreeMap<_, _> =
            partitions.map(|number| (number, self.partitions[number].clone())).collect();
        // The pieces lie end to end, so their files are neighbours.
        let first = pieces.values().flatten().next().map_or(0, |piece| piece.file);
        let end = pieces.values().flatten().last().map_or(0, |piece| piece.file + 1);
        pieces.values_mut().flatten().for_each(|piece| piece.file -= first);
        let (ids, files): (_, Vec<_>) = self.plan.files[first..end].iter().cloned().unzip();
        wire::encode(&Share { files: PackedFiles::of(&self.plan.source, &files, needs).await?, ids, pieces })
    }
}

impl PackedScan {
    pub(crate) fn open(
        self,
        share: &[u8],
        properties: Arc<PlanProperties>,
        is_counted: bool,
        site: &Site,
    ) -> Result<ScanExec> {
        let Self { outputs, filter, kept, skipped, all, shown, filters } = self;
        let Share { files, ids, mut pieces } = wire::decode(share)?;
        let (source, files) = files.open(&site.host)?;
        let files = ids.into_iter().zip(files).collect();
        let plan = Plan { source, outputs, filter, files, kept, skipped, is_counted };
        let filters = filters.iter().map(|filter| site.expr(filter, &all)).collect::<Result<_>>()?;
        let partitions = 0..properties.partitioning.partition_count();
        let partitions = partitions.map(|number| pieces.remove(&number).unwrap_or_default()).collect();
        let pushed = Pushed { all, shown, tests: Vec::new(), runtime_filters: Vec::new() };
        ScanExec::planned(plan, partitions, pushed, filters, properties)
    }
}
