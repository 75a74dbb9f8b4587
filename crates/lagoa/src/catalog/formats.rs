//! The one file that names the codecs, and the logs that are kept open.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::future::ready;
use futures::{StreamExt, TryStreamExt, stream};
use lagoa_delta::DeltaLog;
use lagoa_hudi::HudiLog;
use lagoa_iceberg::IcebergLog;
use lagoa_store::Guard;
use lagoa_table::{Detached, Error, Host, Location, Metadata, Namer, Result, TableLog, lock};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    #[default]
    Delta,
    Iceberg,
    Hudi,
}

impl Format {
    pub(crate) const ALL: [Self; 3] = [Self::Delta, Self::Iceberg, Self::Hudi];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Delta => "delta",
            Self::Iceberg => "iceberg",
            Self::Hudi => "hudi",
        }
    }

    /// The folder, in a table's, that holds its log.
    pub(crate) fn log_folder(self) -> &'static str {
        match self {
            Self::Delta => "_delta_log",
            Self::Iceberg => "metadata",
            Self::Hudi => ".hoodie",
        }
    }

    /// The format that follows USING, or comes before a path. `name` is in lower case.
    pub(crate) fn named(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|format| format.name() == name).ok_or_else(|| {
            Error::unsupported(format!("the table format {name} is not supported"))
                .hint("use delta, iceberg or hudi")
        })
    }

    pub(crate) async fn is_at(self, host: &Host, root: &Location) -> Result<bool> {
        match self {
            Self::Delta => DeltaLog::detect(host, root).await,
            Self::Iceberg => IcebergLog::detect(host, root).await,
            Self::Hudi => HudiLog::detect(host, root).await,
        }
    }

    /// The format of the table at `root`, if there is one. A Delta table may mirror its log for
    /// Iceberg's readers, so Delta is asked first.
    pub(crate) async fn detect(host: &Host, root: &Location) -> Result<Option<Self>> {
        if DeltaLog::has_first_commit(host, root).await? {
            return Ok(Some(Self::Delta));
        }
        let looks = Self::ALL.map(|format| async move {
            let is_there = match format {
                Self::Delta => DeltaLog::has_later_commit(host, root).await,
                _ => format.is_at(host, root).await,
            };
            is_there.map(|is_there| is_there.then_some(format)).transpose()
        });
        // Requests are slow, so they are made together. Their answers count in order.
        let at_once = if root.scheme().is_some() { looks.len() } else { 1 };
        stream::iter(looks).buffered(at_once).filter_map(ready).boxed().try_next().await
    }

    /// Whether a table of this format at `root` is certain to be the one that [`Format::detect`] finds.
    pub(crate) async fn is_unrivalled(self, host: &Host, root: &Location) -> Result<bool> {
        Ok(self == Self::Delta || self == Self::Iceberg && DeltaLog::is_absent(host, root).await?)
    }

    /// Whether the property `key` is about one table's own files and past, so that no other may copy it.
    pub(crate) fn is_own_state(key: &str) -> bool {
        const STATE: &[&str] = &[
            "delta.columnMapping.maxColumnId",
            "delta.constraints.",
            "delta.feature.clustering",
            "delta.inCommitTimestampEnablement",
            "delta.rowTracking.materialized",
            "lagoa.",
            "schema.name-mapping.",
            "write.data.path",
            "write.metadata.path",
            "write.object-storage.path",
        ];
        STATE.iter().any(|start| key.starts_with(start))
    }

    /// Of what [`TableLog::detach`] gave.
    pub(crate) fn detached(self, host: Host, root: Location, bytes: &[u8]) -> Result<Arc<dyn Detached>> {
        match self {
            Self::Delta => lagoa_delta::detached(host, root, bytes),
            Self::Iceberg => lagoa_iceberg::detached(host, bytes),
            Self::Hudi => lagoa_hudi::detached(host, root, bytes),
        }
    }

    /// Of what [`lagoa_table::Writer::detach`] gave.
    pub(crate) fn namer(
        self,
        host: Host,
        root: Location,
        table: Arc<Metadata>,
        bytes: &[u8],
    ) -> Result<Arc<dyn Namer>> {
        match self {
            Self::Delta => lagoa_delta::namer(host, root, table, bytes),
            Self::Iceberg => lagoa_iceberg::namer(host, table, bytes),
            Self::Hudi => Ok(lagoa_hudi::namer(host, root)),
        }
    }

    fn open(self, host: Host, root: Location) -> Arc<dyn TableLog> {
        let host = Host { storage: Guard::of_table(host.storage.clone(), &root), ..host };
        match self {
            Self::Delta => Arc::new(DeltaLog::new(host, root)),
            Self::Iceberg => Arc::new(IcebergLog::new(host, root)),
            Self::Hudi => Arc::new(HudiLog::new(host, root)),
        }
    }
}

/// An open log holds its table's list of files, so only so many are kept.
const MOST_OPEN: usize = 64;

/// The logs that were used last. A statement on one of them reads the new commits alone.
#[derive(Default)]
pub(crate) struct OpenLogs(Mutex<Recent>);

#[derive(Default)]
struct Recent {
    uses: u64,
    logs: HashMap<(Format, Location), (u64, Arc<dyn TableLog>)>,
}

impl OpenLogs {
    pub(crate) fn get(&self, host: &Host, format: Format, root: &Location) -> Arc<dyn TableLog> {
        let Recent { uses, logs } = &mut *lock(&self.0);
        *uses += 1;
        let entry = logs
            .entry((format, root.clone()))
            .or_insert_with(|| (0, format.open(host.clone(), root.clone())));
        entry.0 = *uses;
        let log = entry.1.clone();
        if logs.len() > MOST_OPEN {
            let oldest = logs.values().map(|(used, _)| *used).min();
            logs.retain(|_, (used, _)| Some(*used) != oldest);
        }
        log
    }

    pub(crate) fn forget(&self, root: &Location) {
        lock(&self.0).logs.retain(|(_, open), _| open != root);
    }
}
