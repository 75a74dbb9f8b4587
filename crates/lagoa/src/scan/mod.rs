//! Reads a pinned table: the one `TableProvider`, for every format and for plain Parquet files.

mod exec;
mod files;
mod filter;
mod foreign;
mod fuse;
mod packed;
mod pieces;
mod provider;
mod sieve;
mod statistics;

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::error::DataFusionError;
use futures::TryStreamExt;
use lagoa_parquet::{Hidden, KeyCache, ParquetFile};
use lagoa_table::{
    DataFile, Detached, Error, Host, Location, Metadata, Predicate, Result, Snapshot, TableLog, Verdict,
};

pub(crate) use exec::ScanExec;
pub(crate) use files::parquet_files;
pub(crate) use filter::Translator;
pub(crate) use foreign::Foreign;
pub(crate) use fuse::FuseFilters;
pub(crate) use packed::{PackedFiles, PackedScan};
pub(crate) use provider::{FILE_COLUMN, POSITION_COLUMN, Provider};
pub(crate) use sieve::renumbered;

/// Carries our error through DataFusion unchanged.
pub(crate) fn to_datafusion(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// A table at one version.
#[derive(Clone)]
pub(crate) struct Table {
    pub(crate) name: String,
    pub(crate) log: Arc<dyn TableLog>,
    pub(crate) snapshot: Snapshot,
}

impl Table {
    pub(crate) fn provider(&self) -> Arc<dyn TableProvider> {
        Arc::new(Provider::new(self.source()))
    }

    /// What a query reads, with the names of the columns that `*` leaves out. If it `is_sized`, at the cost
    /// of listing the files, joins can be ordered.
    pub(crate) async fn queried(&self, is_sized: bool) -> Result<(Provider, Vec<String>)> {
        let (own, mut metadata) = (&self.snapshot.metadata.schema, self.snapshot.metadata.clone());
        let mut hidden = Vec::new();
        for carried in
            metadata.carried().into_iter().filter(|carried| own.column(&carried.field.name).is_none())
        {
            hidden.push(carried.field.name.clone());
            Arc::make_mut(&mut metadata).schema.fields.push(carried.field);
        }
        let (provider, schema) = (Provider::new(self.source_as(metadata.clone())), &metadata.schema);
        if !is_sized {
            return Ok((provider, hidden));
        }
        let listing = self.list(statistics::asking_for_bounds(schema)).await?;
        let statistics = statistics::estimate(&listing.files, schema.fields.iter().map(Some), false);
        Ok((provider.with_statistics(statistics), hidden))
    }

    pub(crate) fn source(&self) -> Arc<Source> {
        self.source_as(self.snapshot.metadata.clone())
    }

    /// The table's files, read with a schema that evolved from its own.
    pub(crate) fn source_as(&self, metadata: Arc<Metadata>) -> Arc<Source> {
        Arc::new(Source::new(self.name.clone(), self.log.host().clone(), metadata, Some(self.clone())))
    }

    /// The files in which a row may pass `filter`.
    pub(crate) async fn list(&self, filter: Predicate) -> Result<Listing> {
        let mut listing = Listing { files: Vec::new(), skipped: 0, filter };
        let mut sets = self.log.files(&self.snapshot, &listing.filter);
        while let Some(set) = sets.try_next().await? {
            for file in Arc::new(set).files() {
                match file.judge(&self.snapshot.metadata.schema, &listing.filter) {
                    Verdict::None => listing.skipped += 1,
                    _ => listing.files.push(file),
                }
            }
        }
        Ok(listing)
    }
}

/// What a filter keeps of a table's files.
#[derive(Debug, Clone)]
pub(crate) struct Listing {
    pub(crate) files: Vec<DataFile>,
    pub(crate) skipped: usize,
    pub(crate) filter: Predicate,
}

impl Listing {
    pub(crate) fn empty() -> Self {
        Self { files: Vec::new(), skipped: 0, filter: Predicate::NONE }
    }
}

/// Opens the data files of one table.
pub(crate) struct Source {
    pub(crate) name: String,
    pub(crate) host: Host,
    pub(crate) metadata: Arc<Metadata>,
    /// `None` for plain files, which have no log and no overlays.
    table: Option<Table>,
    /// On an executor these two stand for the table.
    detached: Option<Arc<dyn Detached>>,
    sorted: HashSet<Location>,
    keys: KeyCache,
}

/// A data file, and the rows of it that are gone.
pub(crate) struct OpenFile {
    pub(crate) file: DataFile,
    pub(crate) parquet: Arc<ParquetFile>,
    pub(crate) hidden: Hidden,
    pub(crate) is_sorted: bool,
}

impl Source {
    pub(crate) fn new(name: String, host: Host, metadata: Arc<Metadata>, table: Option<Table>) -> Self {
        Self {
            name,
            host,
            metadata,
            table,
            detached: None,
            sorted: HashSet::new(),
            keys: KeyCache::default(),
        }
    }

    pub(crate) async fn open(&self, file: &DataFile, page_indexes: bool) -> Result<OpenFile> {
        let parquet = self.parquet(file, page_indexes);
        let (parquet, hidden) = match (futures::try_join!(parquet, self.hidden(file)), &self.table) {
            (Err(error), Some(table)) => {
                return Err(Box::pin(crate::history::explain_missing(table, error)).await);
            }
            (opened, _) => opened?,
        };
        if hidden.mask().max().is_some_and(|position| position >= parquet.rows()) {
            return Err(Error::damaged(file.location(), "its deleted rows lie past its end"));
        }
        Ok(OpenFile {
            file: file.clone(),
            parquet: Arc::new(parquet),
            hidden,
            is_sorted: self.is_sorted(file),
        })
    }

    fn is_sorted(&self, file: &DataFile) -> bool {
        self.table.as_ref().is_some_and(|table| table.log.is_sorted(file))
            || self.sorted.contains(&file.location())
    }

    pub(crate) async fn parquet(&self, file: &DataFile, page_indexes: bool) -> Result<ParquetFile> {
        let contents = match (&self.table, &self.detached) {
            _ if !file.may_have_overlays() => None,
            (Some(table), _) => table.log.contents(&table.snapshot, file).await?,
            (_, Some(detached)) => detached.contents(file).await?,
            (None, None) => None,
        };
        match contents {
            Some(contents) => ParquetFile::of_contents(contents).await?.described_by(file),
            None => ParquetFile::of_table(&self.host.storage, &self.metadata, file, page_indexes).await,
        }
    }

    pub(crate) async fn hidden(&self, file: &DataFile) -> Result<Hidden> {
        let overlays = match (&self.table, &self.detached) {
            _ if !file.may_have_overlays() => return Ok(Hidden::default()),
            (Some(table), _) => table.log.overlays(&table.snapshot, file).await?,
            (_, Some(detached)) => detached.overlays(file).await?,
            (None, None) => return Err(Error::internal("a file with overlays has no table")),
        };
        Hidden::load(&self.host.storage, overlays, &self.keys).await
    }

    /// The rows that a scan of the file yields, from the log if it tells.
    pub(crate) async fn live_rows(&self, file: &DataFile) -> Result<u64> {
        if let Some(rows) = file.live_rows() {
            return Ok(rows);
        }
        let open = self.open(file, false).await?;
        let mut rows = 0;
        for (group, positions) in open.parquet.groups().iter().enumerate() {
            let live = open.hidden.live(&open.parquet, group).await?;
            rows += live.map_or(positions.end - positions.start, |live| live.count_set_bits() as u64);
        }
        Ok(rows)
    }
}

impl std::fmt::Debug for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}
