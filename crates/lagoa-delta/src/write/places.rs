//! Where a table's new data files go, and how their partitions are spelled.

use std::sync::Arc;

use lagoa_table::{
    Codec, Error, Field, FileKind, Host, Ids, Location, Metadata, Namer, Result, Type, Value,
    partition_folder, wire,
};

use crate::files::partition_fields;
use crate::text;

pub(super) struct Places {
    pub ids: Arc<dyn Ids>,
    pub root: Location,
    pub table: Arc<Metadata>,
    /// The length of the random folders that the table has in the place of its partitions'.
    pub random_prefix: Option<usize>,
}

pub fn namer(host: Host, root: Location, table: Arc<Metadata>, bytes: &[u8]) -> Result<Arc<dyn Namer>> {
    Ok(Arc::new(Places { ids: host.ids, root, table, random_prefix: wire::decode(bytes)? }))
}

impl Namer for Places {
    fn new_file(&self, kind: FileKind, partition: &[Option<Value>]) -> Result<Location> {
        let (model, id) = (&self.table, self.ids.next());
        check_voids(&model.schema.fields.iter().collect::<Vec<_>>(), false)?;
        let spelled = spell_partition(model, partition)?;
        let folders: Vec<String> = if let Some(length) = self.random_prefix {
            vec![id.simple().to_string().chars().take(length).collect()]
        } else {
            let folder = |(name, text): &(&str, Option<String>)| {
                partition_folder(name, text.as_deref().unwrap_or(text::NULL_FOLDER))
            };
            spelled.iter().map(folder).collect()
        };
        let (top, stem) = if kind == FileKind::Changes { ("_change_data", "cdc") } else { ("", "part") };
        let codec = match model.layout.compression {
            Codec::None => "",
            Codec::Snappy => ".snappy",
            Codec::Gzip => ".gz",
            Codec::Lz4 => ".lz4raw",
            Codec::Zstd => ".zstd",
        };
        Ok(self.root.join(&format!("{top}/{}/{stem}-{id}{codec}.parquet", folders.join("/"))))
    }
}

/// The partition's values in the order of its columns, by their stored names.
pub(super) fn spell_partition<'a>(
    table: &'a Metadata,
    partition: &[Option<Value>],
) -> Result<Vec<(&'a str, Option<String>)>> {
    let mut spelled = Vec::new();
    for (field, value) in partition_fields(table).zip(partition) {
        let unspellable = || {
            Error::invalid(format!(
                "a value of `{}` cannot be a Delta partition value: {value:?}",
                field.name
            ))
            .hint("a binary partition value must be UTF-8, and a date within 262,000 years of ours")
        };
        let text =
            value.as_ref().map(|value| text::print(value, &field.ty).ok_or_else(unspellable)).transpose()?;
        spelled.push((field.stored_name(), text.filter(|text| !text.is_empty())));
    }
    Ok(spelled)
}

/// Files never hold a void, so a schema in which one cannot be left out takes no rows.
fn check_voids(fields: &[&Field], is_in_collection: bool) -> Result<()> {
    let voids: Vec<_> = fields.iter().filter(|field| field.ty == Type::Void).collect();
    if let Some(void) = voids.first().filter(|_| is_in_collection || voids.len() == fields.len()) {
        let why = format!(
            "rows cannot be written while `{}` has the type void, which Delta does not store",
            void.name
        );
        return Err(Error::unsupported(why).hint("cast the NULL to a type, as in CAST(NULL AS STRING)"));
    }
    fields.iter().try_for_each(|field| {
        check_voids(
            &field.ty.children(),
            is_in_collection || matches!(field.ty, Type::List(_) | Type::Map(..)),
        )
    })
}
