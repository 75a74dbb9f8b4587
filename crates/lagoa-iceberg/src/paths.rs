//! Where the files that a table names really are.
//!
//! Iceberg records absolute paths, so a copied table still names the original's
//! files. A path under a location that the table has recorded for itself is
//! therefore read from under its real root. Paths are never percent-decoded.

use lagoa_table::Location;
use serde::{Deserialize, Serialize};

use crate::properties::{DATA_PATH, FORMER_LOCATIONS, METADATA_PATH};
use crate::table_metadata::TableMetadata;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Paths {
    root: Location,
    /// How the root is spelled in what we write.
    home: String,
    /// The table's location as recorded.
    recorded: String,
    /// Every location that the table has had, longest first, and whether it is the root still.
    prefixes: Vec<(Location, bool)>,
    /// Whether one of them lies inside another.
    nested: bool,
}

/// `text` in normal form, with a scheme of its own if it is relative.
fn comparable(text: &str) -> Option<Location> {
    Location::absolute(text).or_else(|| Location::absolute(&format!("relative:/{text}")))
}

/// Whether both name one folder, perhaps through a symbolic link.
fn is_same_folder(a: &Location, b: &Location) -> bool {
    let real = |at: &Location| at.scheme().is_none().then(|| std::fs::canonicalize(at.as_str()).ok())?;
    a.canonical() == b.canonical() || real(a).is_some_and(|a| Some(a) == real(b))
}

fn former_locations(table: &TableMetadata) -> Vec<String> {
    table
        .properties
        .get(FORMER_LOCATIONS)
        .and_then(|list| serde_json::from_str(list).ok())
        .unwrap_or_default()
}

impl Paths {
    pub fn new(table: &TableMetadata, root: Location) -> Self {
        let recorded = table.location.trim_end_matches('/').to_owned();
        let in_place = Location::absolute(&recorded).is_some_and(|at| is_same_folder(&at, &root));
        let home = if in_place { recorded.clone() } else { root.to_string() };
        let here = comparable(&home);
        let all = former_locations(table).into_iter().chain([recorded.clone(), home.clone()]);
        let mut prefixes: Vec<_> =
            all.filter_map(|text| comparable(&text)).map(|at| (at.clone(), Some(at) == here)).collect();
        prefixes.sort_by_key(|(at, _)| (std::cmp::Reverse(at.as_str().len()), at.clone()));
        prefixes.dedup();
        let nested = prefixes.iter().any(|(a, _)| prefixes.iter().any(|(b, _)| a.relative_to(b).is_some()));
        Self { root, home, recorded, prefixes, nested }
    }

    /// For a table that is known by its metadata file alone, which may lie apart from its data.
    pub fn of_file(table: &TableMetadata, file: &Location) -> Self {
        let folder = file.parent();
        let custom = table.properties.get(METADATA_PATH).and_then(|path| Location::absolute(path));
        let apart = folder.name() != "metadata" || custom.as_ref() == Some(&folder);
        let recorded = Location::absolute(&table.location).filter(|_| apart);
        Self::new(table, recorded.unwrap_or_else(|| folder.parent()))
    }

    pub fn root(&self) -> &Location {
        &self.root
    }

    /// Whether the table certainly lies elsewhere than it says.
    pub fn is_copy(&self) -> bool {
        // A relative location starts at a working directory that we do not know.
        let tail = Location::absolute(&format!("/{}", self.recorded));
        let may_be_here = Location::absolute(&self.recorded).is_none()
            && tail.is_some_and(|tail| self.root.as_str().ends_with(tail.as_str()));
        self.home != self.recorded && !may_be_here
    }

    /// The real location of a recorded path, and whether the path leads there as it stands.
    fn locate(&self, path: &str) -> (Location, bool) {
        let inside = comparable(path).and_then(|path| {
            self.prefixes.iter().find_map(|(prefix, is_root)| {
                let rest = if path == *prefix { "" } else { path.relative_to(prefix)? };
                Some((self.root.join(rest), *is_root))
            })
        });
        let outside = || Location::absolute(path).map(|at| (at, true));
        inside.or_else(outside).unwrap_or_else(|| (self.root.join(path), false))
    }

    pub fn resolve(&self, path: &str) -> Location {
        self.locate(path).0
    }

    /// Puts the text of [`Paths::resolve`] in `out`, without allocating for a usual path.
    pub fn resolve_into(&self, path: &str, out: &mut String) {
        out.clear();
        let is_normal = |rest: &&str| rest.starts_with('/') && !rest.contains("//") && !rest.contains("/.");
        match path.strip_prefix(&self.recorded).filter(is_normal) {
            Some(rest) if !self.nested => {
                out.extend([self.root.as_str().trim_end_matches('/'), rest]);
            }
            _ => out.push_str(self.resolve(path).as_str()),
        }
    }

    /// Whether an engine that takes `path` as it stands would miss the table's own file.
    pub fn is_stale(&self, path: &str) -> bool {
        !self.locate(path).1
    }

    /// The path to record for a file.
    pub fn record(&self, file: &Location) -> String {
        file.relative_to(&self.root).map_or_else(|| file.to_string(), |rest| format!("{}/{rest}", self.home))
    }

    /// `path` as it stands unless it is stale.
    pub fn refresh(&self, path: &str) -> String {
        match self.locate(path) {
            (_, true) => path.into(),
            (file, false) => self.record(&file),
        }
    }

    /// Records in `table` that it lies at the real root, so that no engine writes to the original.
    pub fn settle(&self, table: &mut TableMetadata) {
        if self.home == self.recorded {
            return;
        }
        let mut former = former_locations(table);
        former.retain(|location| *location != self.recorded);
        former.push(self.recorded.clone());
        table.properties.insert(FORMER_LOCATIONS.into(), serde_json::json!(former).to_string());
        table.location = self.home.clone();
        for key in [DATA_PATH, METADATA_PATH] {
            table.properties.entry(key.into()).and_modify(|path| *path = self.refresh(path));
        }
        for entry in &mut table.metadata_log {
            entry.metadata_file = self.refresh(&entry.metadata_file);
        }
    }
}
