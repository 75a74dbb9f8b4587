//! The options for reading files, under the names that Spark and Databricks give them.
//! One that is not known here is refused.

use encoding_rs::Encoding;
use lagoa_table::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::text::number::Mark;

const NAMES: &str = "format, schema, schemaHints, inferSchema, pathGlobFilter, rescuedDataColumn, mode, encoding, \
                     timeZone, dateFormat, timestampFormat, avroSchema, and for CSV header, sep, quote, escape, comment, \
                     nullValue, skipRows, skipEmptyRows, decimalSeparator, ignoreLeadingWhiteSpace and ignoreTrailingWhiteSpace";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Options {
    /// In lower case. `None` goes by what is at the path.
    pub format: Option<String>,
    /// As in `id INT, name STRING`: all the columns, or only some.
    pub schema: Option<String>,
    pub schema_hints: Option<String>,
    pub avro_schema: Option<String>,
    /// A glob for the names of files.
    pub name_filter: Option<String>,
    pub time_zone: Option<String>,
    /// The column for what does not fit.
    pub rescue: Option<String>,
    pub(crate) drops_bad: bool,
    pub(crate) infers: bool,
    #[serde(with = "by_name")]
    pub(crate) encoding: Option<&'static Encoding>,
    pub(crate) date_format: Option<String>,
    pub(crate) timestamp_format: Option<String>,
    pub(crate) decimal_mark: Option<Mark>,
    pub(crate) header: Option<bool>,
    pub(crate) separator: Option<u8>,
    pub(crate) quote: Option<u8>,
    /// `None` is the quote itself, or a backslash where the file shows it.
    pub(crate) escape: Option<u8>,
    pub(crate) comment: Option<u8>,
    pub(crate) null_value: String,
    pub(crate) skip_rows: Option<usize>,
    pub(crate) skips_empty_rows: bool,
    pub(crate) trims: [Option<bool>; 2],
    /// The options that were set and that only some formats have, each with those formats.
    #[serde(skip)]
    limited: Vec<(String, &'static [&'static str])>,
}

mod by_name {
    use encoding_rs::Encoding;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(encoding: &Option<&'static Encoding>, to: S) -> Result<S::Ok, S::Error> {
        encoding.map(Encoding::name).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<&'static Encoding>, D::Error> {
        Ok(Option::<String>::deserialize(from)?.and_then(|name| Encoding::for_label(name.as_bytes())))
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::of_format(None)
    }
}

/// The text of one option, to be read as the kind of value that it takes.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub name: &'a str,
    pub value: &'a str,
}

impl Setting<'_> {
    /// The name as it is compared.
    pub fn key(self) -> String {
        self.name.to_lowercase().replace('_', "")
    }

    pub fn takes(self, wanted: &str) -> Error {
        Error::invalid(format!("the option {} takes {wanted}, not '{}'", self.name, self.value))
    }

    pub fn flag(self) -> Result<bool> {
        self.value.to_lowercase().parse().map_err(|_| self.takes("true or false"))
    }

    pub fn character(self) -> Result<u8> {
        match self.value.as_bytes() {
            b"\\t" => Ok(b'\t'),
            [byte] if !b"\r\n".contains(byte) => Ok(*byte),
            _ => Err(self.takes("one ASCII character")),
        }
    }

    fn optional_character(self) -> Result<Option<u8>> {
        (!["", "\0"].contains(&self.value)).then(|| self.character()).transpose()
    }

    /// Java's and Python's spellings too.
    fn encoding(self) -> Result<&'static Encoding> {
        let label = self.value.to_lowercase().replace('_', "-");
        let bare = label.trim_end_matches("-sig").replace('-', "");
        let labels = [bare.replace("utf", "utf-"), label, bare];
        let found = labels.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
        found.ok_or_else(|| self.takes("an encoding such as UTF-8, UTF-16, windows-1252 or Shift_JIS"))
    }
}

impl Options {
    pub fn of_format(format: Option<String>) -> Self {
        Self {
            format,
            schema: None,
            schema_hints: None,
            avro_schema: None,
            name_filter: None,
            time_zone: None,
            rescue: None,
            drops_bad: false,
            infers: true,
            encoding: None,
            date_format: None,
            timestamp_format: None,
            decimal_mark: None,
            header: None,
            separator: None,
            quote: Some(b'"'),
            escape: None,
            comment: None,
            null_value: String::new(),
            skip_rows: None,
            skips_empty_rows: true,
            trims: [None; 2],
            limited: Vec::new(),
        }
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let setting = Setting { name, value };
        let formats: &[&str] = if self.set_for_csv(setting)? {
            &["csv"]
        } else if self.set_for_text(setting)? {
            &["csv", "json"]
        } else if setting.key() == "avroschema" {
            self.avro_schema = Some(value.to_owned());
            &["avro"]
        } else {
            return self.set_for_all(setting);
        };
        self.limited.push((name.to_owned(), formats));
        Ok(())
    }

    fn set_for_all(&mut self, setting: Setting) -> Result<()> {
        let (text, lower) = (Some(setting.value.to_owned()), setting.value.to_lowercase());
        match (setting.key().as_str(), lower.as_str()) {
            ("format", _) => self.format = Some(lower),
            ("schema", _) => self.schema = text,
            ("pathglobfilter" | "filenamepattern", _) => self.name_filter = text,
            ("timezone", _) => self.time_zone = text,
            ("rescueddatacolumn", _) => self.rescue = text,
            ("inferschema" | "infercolumntypes", _) => self.infers = setting.flag()?,
            ("mode", "dropmalformed") => self.drops_bad = true,
            // Spark's would turn a bad value into NULL and say nothing. Databricks' keeps it.
            ("mode", "permissive") => drop(self.rescue.get_or_insert("_rescued_data".into())),
            // What is always so: schemas are merged, a value may run over lines, and packing is recognised.
            ("mergeschema" | "multiline", _) => drop(setting.flag()?),
            ("mode", "failfast") | ("recursivefilelookup", "true") | ("schemaevolutionmode", "none") => {}
            ("compression", "gzip" | "zstd" | "none" | "auto") | ("linesep", "\n" | "\r\n" | "\r") => {}
            _ => {
                let Setting { name, value } = setting;
                return Err(Error::unsupported(format!(
                    "the option {name} => '{value}' is not supported for reading files"
                ))
                .hint(format!("the options are {NAMES}")));
            }
        }
        Ok(())
    }

    fn set_for_text(&mut self, setting: Setting) -> Result<bool> {
        let text = Some(setting.value.to_owned());
        match setting.key().as_str() {
            "schemahints" => self.schema_hints = text,
            "encoding" | "charset" => self.encoding = Some(setting.encoding()?),
            "dateformat" => self.date_format = text,
            "timestampformat" | "timestampntzformat" => self.timestamp_format = text,
            "primitivesasstring" => self.infers = !setting.flag()?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn set_for_csv(&mut self, setting: Setting) -> Result<bool> {
        match (setting.key().as_str(), setting.value) {
            ("header", _) => self.header = Some(setting.flag()?),
            ("sep" | "delimiter" | "delim", _) => self.separator = Some(setting.character()?),
            ("quote", _) => self.quote = setting.optional_character()?,
            ("escape", _) => self.escape = setting.optional_character()?,
            ("comment", _) => self.comment = setting.optional_character()?,
            ("nullvalue", value) => value.clone_into(&mut self.null_value),
            ("skiprows", value) => {
                self.skip_rows = Some(value.parse().map_err(|_| setting.takes("a number of lines"))?)
            }
            ("skipemptyrows", _) => self.skips_empty_rows = setting.flag()?,
            ("ignoreleadingwhitespace", _) => self.trims[0] = Some(setting.flag()?),
            ("ignoretrailingwhitespace", _) => self.trims[1] = Some(setting.flag()?),
            ("decimalseparator", ".") => self.decimal_mark = Some(Mark::Point),
            ("decimalseparator", ",") => self.decimal_mark = Some(Mark::Comma),
            ("decimalseparator", _) => return Err(setting.takes("'.' or ','")),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Refuses an option that `format` lacks.
    pub fn check(&self, format: &str) -> Result<()> {
        match self.limited.iter().find(|(_, formats)| !formats.contains(&format)) {
            Some((name, formats)) => {
                let formats = formats.join(" and ").to_uppercase();
                Err(Error::invalid(format!(
                    "the files are read as {format}, and the option {name} is for {formats} alone"
                ))
                .hint("leave it out, or name the format"))
            }
            None => Ok(()),
        }
    }
}
