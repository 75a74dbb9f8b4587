//! `lagoa.toml`, and the [`Builder`]'s settings for storage, catalogs and confinement.
//!
//! What a program sets wins over the file, in whichever order they come. A value may be a secret, so no
//! error or `Debug` output shows one.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lagoa_store::Stores;
use lagoa_table::{Error, Location, Result};
use object_store::ObjectStore;
use toml::{Table, Value};

use crate::Builder;

pub(crate) type Pairs = BTreeMap<String, String>;

const KEYS: [&str; 5] = ["warehouse", "memory_limit", "threads", "storage", "catalogs"];

#[derive(Clone, Default)]
pub(crate) struct Config {
    pub file: Option<PathBuf>,
    pub warehouse: Option<PathBuf>,
    pub threads: Option<usize>,
    pub memory_limit: Option<usize>,
    pub confined: bool,
    pub cluster: Option<String>,
    pub cluster_token: Option<String>,
    pub catalogs: BTreeMap<String, Pairs>,
    /// For one place, a later entry overrides an earlier one.
    pub storage: Vec<(String, Pairs)>,
    pub object_stores: Vec<(String, Arc<dyn ObjectStore>)>,
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Config").field("file", &self.file).field("warehouse", &self.warehouse))
            .field("threads", &self.threads)
            .field("memory_limit", &self.memory_limit)
            .field("confined", &self.confined)
            .field("cluster", &self.cluster)
            .finish_non_exhaustive()
    }
}

fn owned(pairs: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Pairs {
    pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

impl Builder {
    /// A `lagoa.toml` to read on [`open`](Self::open), for all that no other method sets. Without this, no
    /// file is read.
    pub fn config(mut self, file: impl AsRef<Path>) -> Self {
        self.config.file = Some(file.as_ref().into());
        self
    }

    /// Settings such as `endpoint` or `access_key_id` for all under `prefix`, which is a URL such as
    /// `s3://bucket/path`, or a scheme alone. They override the environment's.
    pub fn storage(
        mut self,
        prefix: impl Into<String>,
        settings: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.config.storage.push((prefix.into(), owned(settings)));
        self
    }

    /// Attaches a catalog, with the settings that `[catalogs.NAME]` takes in `lagoa.toml`.
    pub fn catalog(
        mut self,
        name: impl Into<String>,
        settings: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.config.catalogs.insert(name.into(), owned(settings));
        self
    }

    /// Makes `store` hold all under `url`, which may have any scheme: `memory://lake`, say. An object's
    /// key is the whole path of its URL. To be written, the store must support
    /// [`PutMode::Create`](object_store::PutMode::Create).
    pub fn object_store(mut self, url: impl Into<String>, store: Arc<dyn ObjectStore>) -> Self {
        self.config.object_stores.push((url.into(), store));
        self
    }

    /// Runs statements on the cluster whose scheduler is at `address`, which is `HOST:PORT`. The session plans
    /// them and commits, and the cluster's executors read and write the files.
    pub fn cluster(mut self, address: impl Into<String>) -> Self {
        self.config.cluster = Some(address.into());
        self
    }

    /// The secret that the cluster's processes share. The default is `LAGOA_CLUSTER_TOKEN`, if that is set.
    pub fn cluster_token(mut self, token: impl Into<String>) -> Self {
        self.config.cluster_token = Some(token.into());
        self
    }

    /// Whether SQL may reach only what lies in the warehouse: no other path or URL, be it through a symbolic
    /// link or a table's log, and no server or environment variable of its own choosing.
    pub fn confined(mut self, confined: bool) -> Self {
        self.config.confined = confined;
        self
    }
}

impl Config {
    /// These settings, over those of their file.
    pub fn with_file(self) -> Result<Self> {
        let Some(file) = &self.file else { return Ok(self) };
        let mut read = Self::read(file).map_err(|error| {
            let placed = Error::new(error.kind(), format!("{}: {}", file.display(), error.message()));
            error.next_step().into_iter().fold(placed, Error::hint)
        })?;
        read.catalogs.extend(self.catalogs);
        read.storage.extend(self.storage);
        Ok(Self {
            warehouse: self.warehouse.or(read.warehouse),
            threads: self.threads.or(read.threads),
            memory_limit: self.memory_limit.or(read.memory_limit),
            catalogs: read.catalogs,
            storage: read.storage,
            ..self
        })
    }

    fn read(file: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(file).map_err(|error| Error::not_found(error.to_string()))?;
        // The parser's own report quotes the line.
        let table: Table = text.parse().map_err(|error: toml::de::Error| {
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            Error::invalid(format!("line {line} is not valid TOML: {}", error.message()))
        })?;
        let mut config = Self::default();
        for (key, value) in &table {
            let invalid = |why: &str| Error::invalid(format!("{key} is not valid")).hint(why);
            match key.as_str() {
                "warehouse" => {
                    let text = Some(scalar(key, value)?).filter(|text| value.is_str() && !text.is_empty());
                    let text = text.ok_or_else(|| invalid("write a folder or a URL, in quotes"))?;
                    let base = file.parent().filter(|_| Location::absolute(&text).is_none());
                    config.warehouse = Some(base.unwrap_or(Path::new("")).join(text));
                }
                "threads" => {
                    let threads = scalar(key, value)?.parse().ok().filter(|n| (1..=1024).contains(n));
                    config.threads = Some(threads.ok_or_else(|| invalid("write a number from 1 to 1024"))?);
                }
                "memory_limit" => {
                    config.memory_limit = Some(parse_size(&scalar(key, value)?).map_err(invalid)?)
                }
                "storage" => config.storage = sections(key, value)?,
                "catalogs" => config.catalogs = sections(key, value)?.into_iter().collect(),
                _ => {
                    let hint = crate::error::suggest(key, KEYS, &format!("the keys are {}", KEYS.join(", ")));
                    return Err(Error::invalid(format!("the key {key:?} is unknown")).hint(hint));
                }
            }
        }
        config.stores().map(|_| config)
    }

    pub fn stores(&self) -> Result<Stores> {
        let mut stores = Stores::default();
        self.storage.iter().try_for_each(|(place, pairs)| stores.configure(place, pairs))?;
        self.object_stores.iter().try_for_each(|(url, store)| stores.register(url, store.clone()))?;
        Ok(stores)
    }
}

/// Each `[key.NAME]`, by its name.
fn sections(key: &str, value: &Value) -> Result<Vec<(String, Pairs)>> {
    let misplaced = || {
        let example = if key == "storage" { "s3] or [storage.\"s3://bucket\"" } else { "NAME" };
        Error::invalid(format!("{key} holds a value outside any of its sections"))
            .hint(format!("put settings under a heading such as [{key}.{example}]"))
    };
    let section = |(name, value): (&String, &Value)| {
        let mut pairs = Pairs::new();
        flatten("", value.as_table().ok_or_else(misplaced)?, &mut pairs)?;
        Ok((name.clone(), pairs))
    };
    value.as_table().ok_or_else(misplaced)?.iter().map(section).collect()
}

/// TOML reads Iceberg's dotted names, such as `s3.endpoint`, as tables within tables.
fn flatten(prefix: &str, table: &Table, pairs: &mut Pairs) -> Result<()> {
    for (key, value) in table {
        let key = format!("{prefix}{key}");
        match value {
            Value::Table(inner) => flatten(&format!("{key}."), inner, pairs)?,
            _ => drop(pairs.insert(key.clone(), scalar(&key, value)?)),
        }
    }
    Ok(())
}

fn scalar(key: &str, value: &Value) -> Result<String> {
    match value {
        Value::String(text) => expand(key, text),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        Value::Boolean(flag) => Ok(flag.to_string()),
        _ => Err(Error::invalid(format!("{key} must be a string, a number or a boolean"))),
    }
}

/// The value of the setting `key`, with each `${NAME}` in `text` read from the environment. `$${` is `${`.
pub(crate) fn expand(key: &str, mut text: &str) -> Result<String> {
    let mut value = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        value.push_str(before);
        if before.ends_with('$') {
            value.push('{');
            text = rest;
            continue;
        }
        let is_name =
            |name: &str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        let (name, after) = rest.split_once('}').filter(|(name, _)| is_name(name)).ok_or_else(|| {
            Error::invalid(format!("{key} has a ${{ that starts no variable"))
                .hint("write ${NAME} for a variable, and $${ for the two characters")
        })?;
        value += &std::env::var(name).map_err(|_| {
            Error::invalid(format!("{key} needs the environment variable {name}, which is not set"))
        })?;
        text = after;
    }
    Ok(value + text)
}

/// Reads a size. As in Spark, a kilobyte is 1024 bytes however it is spelled.
#[doc(hidden)]
pub fn parse_size(text: &str) -> Result<usize, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let shift = match &text[number.len()..] {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        "t" | "tb" | "tib" => 40,
        _ => return Err("write a number and one of KB, MB, GB and TB, such as 2GB"),
    };
    let size = number.trim().parse::<f64>().map(|number| number * (1u64 << shift) as f64);
    match size {
        Ok(size) if (1.0..usize::MAX as f64).contains(&size) => Ok(size as usize),
        _ => Err("write a size above zero, such as 512MB or 2GB"),
    }
}
