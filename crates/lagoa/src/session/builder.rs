//! Opens a session: its warehouse, and the threads and memory that it may use.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::prelude::SessionConfig;
use lagoa_plan::Threads;
use lagoa_store::{Guard, Stores};
use lagoa_table::{self as table, Host, Location, Storage};

use super::{ByName, Session};
use crate::catalog::{Attached, Warehouse};
use crate::cluster::{Cluster, SplitJoins, link};
use crate::config::Config;
use crate::error::{Error, Result, from_datafusion};
use crate::scan::FuseFilters;

/// What is assumed of a machine that does not tell its memory.
const USUAL_MEMORY: usize = 1 << 33;

/// The settings of a new [`Session`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Builder {
    pub(crate) config: Config,
    read_only: bool,
}

/// What a session shares with its forks.
pub(crate) struct Engine {
    pub warehouse: Warehouse,
    pub datafusion: Arc<SessionState>,
    pub memory_limit: usize,
    pub read_only: bool,
    pub confined: bool,
    pub cluster: Option<Cluster>,
    pub recalled: super::recall::Recalled,
    /// What lies beneath the host's storage and its guards.
    pub stores: Arc<Stores>,
    /// The catalogs that the program or its `lagoa.toml` attaches.
    pub catalogs: ByName<Attached>,
}

impl Builder {
    pub(super) fn new() -> Self {
        Self { config: Config::default(), read_only: false }
    }

    /// The folder or URL that holds `<catalog>/<namespace>/<table>/`. The default is `./warehouse`. The
    /// first write makes it.
    pub fn warehouse(self, folder: impl AsRef<Path>) -> Self {
        Self { config: Config { warehouse: Some(folder.as_ref().into()), ..self.config }, ..self }
    }

    /// How many parts of a statement run at once. The default is the number of cores.
    pub fn threads(self, threads: usize) -> Self {
        Self { config: Config { threads: Some(threads), ..self.config }, ..self }
    }

    /// How many bytes joins, sorts and aggregates may hold between them. Beyond it they spill to
    /// temporary files. The default is three fifths of the machine's memory, or of its container's.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { config: Config { memory_limit: Some(bytes), ..self.config }, ..self }
    }

    /// Whether to refuse every statement that would change what is stored.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Starts the session. It reads and writes nothing in the warehouse.
    pub fn open(self) -> Result<Session> {
        Ok(Session { engine: Arc::new(self.engine().map_err(Error::new)?), state: Arc::default() })
    }

    fn engine(self) -> table::Result<Engine> {
        let given = self.config.with_file()?;
        let root = given.warehouse.as_deref().map_or(Some("warehouse"), Path::to_str);
        let root =
            Location::parse(root.ok_or_else(|| table::Error::invalid("the warehouse's path is not UTF-8"))?)?;
        let stores = Arc::new(given.stores()?);
        let mut storage: Arc<dyn Storage> = stores.clone();
        if given.confined {
            storage = Guard::confined(storage, &root);
        }
        if self.read_only {
            storage = Guard::read_only(storage);
        }
        let threads = given
            .threads
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get));
        let memory_limit =
            given.memory_limit.unwrap_or_else(|| machine_memory().unwrap_or(USUAL_MEMORY) / 5 * 3);
        if threads == 0 || memory_limit == 0 {
            return Err(table::Error::invalid("the number of threads and the memory limit must be above 0"));
        }
        let disk = DiskManagerBuilder::default()
            .with_mode(DiskManagerMode::Custom(Arc::new(super::spill::Nameless)))
            .with_max_spill_merge_fan_in(16.max(memory_limit / threads / (8 << 20)));
        let pool = Arc::new(super::pool::Pool::new(memory_limit, threads));
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool).with_disk_manager_builder(disk);
        // A sort sets this much aside for merging before it takes a row.
        let reserve = (memory_limit / threads / 16).min(10 << 20);
        let mut config =
            SessionConfig::new().with_target_partitions(threads).with_sort_spill_reservation_bytes(reserve);
        let mut rules: Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> = vec![Arc::new(FuseFilters)];
        let mut cluster = None;
        if let Some(address) = given.cluster {
            lagoa_cluster::check_address(&address)?;
            Cluster::configure(&mut config);
            rules.push(Arc::new(SplitJoins));
            let (link, confined) = (link(given.cluster_token), given.confined.then(|| root.clone()));
            cluster = Some(Cluster { address, link, stores: stores.clone(), confined });
        }
        let (host, mut catalogs) = (Host { storage, ..Host::local() }, ByName::new());
        for (name, options) in given.catalogs {
            catalogs.insert(name.to_lowercase(), Attached::new(&name, options, &host, &stores)?);
        }
        Ok(Engine {
            warehouse: Warehouse::new(host, root),
            datafusion: Arc::new(lagoa_plan::session_state(
                config,
                runtime.build_arc().map_err(from_datafusion)?,
                if cluster.is_some() { Threads::Apart } else { Threads::InOneProcess },
                &rules,
            )),
            memory_limit,
            read_only: self.read_only,
            confined: given.confined,
            cluster,
            recalled: Default::default(),
            stores,
            catalogs,
        })
    }
}

impl Session {
    pub(crate) fn datafusion(&self) -> &Arc<SessionState> {
        &self.engine.datafusion
    }

    /// For the command line, whose runtime must follow its `lagoa.toml` too.
    #[doc(hidden)]
    pub fn threads(&self) -> usize {
        self.engine.datafusion.config().target_partitions()
    }

    /// Likewise, for its allocator.
    #[doc(hidden)]
    pub fn memory_limit(&self) -> usize {
        self.engine.memory_limit
    }
}

/// The least of the machine's memory and its control group's limit, where Linux tells them.
fn machine_memory() -> Option<usize> {
    let first_number = |file| {
        std::fs::read_to_string(file).ok()?.split_whitespace().find_map(|word| word.parse::<usize>().ok())
    };
    let total = first_number("/proc/meminfo").map(|kib| kib.saturating_mul(1024));
    let limits =
        ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"].map(first_number);
    limits.into_iter().chain([total]).flatten().min()
}
