//! The one path type.
//!
//! A location is absolute and never percent-encoded: a space is a space and
//! `%20` is three characters of a file's name. Encoding happens only at the
//! edge, in [`Location::resolve_uri`] and [`Location::encode`], so two
//! locations are the same file exactly when they are equal.

use std::fmt::{self, Write};
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// `/a/b` on the local file system, or `scheme://authority/a/b`; no trailing slash, `.` or `..`.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location(Arc<str>);

const URI_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b'=');

impl Location {
    /// Reads a path or URL as it stands. A relative path starts at the working directory.
    pub fn parse(text: &str) -> Result<Self> {
        if text.is_empty() {
            return Err(Error::invalid("the path is empty"));
        }
        if let Some(location) = Self::absolute(text) {
            return Ok(location);
        }
        let here = std::env::current_dir()
            .map_err(|error| Error::not_found(format!("the working directory cannot be read: {error}")))?;
        let here = here.to_str().ok_or_else(|| Error::invalid("the working directory is not valid UTF-8"))?;
        Ok(Self::normalized("", &format!("{here}/{text}")))
    }

    /// `text` as a location if it is absolute: `/p`, `file:/p`, `file:///p` or `scheme://…`.
    pub fn absolute(text: &str) -> Option<Self> {
        if text.starts_with('/') {
            return Some(Self::normalized("", text));
        }
        let (scheme, rest) = text.split_once(":/")?;
        if scheme.is_empty() || !scheme.bytes().all(|b| b.is_ascii_alphanumeric() || b"+-.".contains(&b)) {
            return None;
        }
        if scheme.eq_ignore_ascii_case("file") {
            return Some(Self::normalized("", rest.strip_prefix("/localhost/").unwrap_or(rest)));
        }
        let authority = rest.strip_prefix('/').map_or(0, |r| 1 + r.find('/').unwrap_or(r.len()));
        let (head, path) = text.split_at(scheme.len() + 2 + authority);
        Some(Self::normalized(head.trim_end_matches('/'), path))
    }

    fn normalized(head: &str, path: &str) -> Self {
        let mut text = String::with_capacity(head.len() + path.len() + 1);
        text.push_str(head);
        for segment in path.split('/') {
            match segment {
                "" | "." => {}
                ".." => text.truncate(text.rfind('/').unwrap_or(0).max(head.len())),
                _ => {
                    text.push('/');
                    text.push_str(segment);
                }
            }
        }
        if text.is_empty() {
            text.push('/');
        }
        Self(text.into())
    }

    /// Takes back what [`Location::as_str`] gave.
    pub(crate) fn from_normal(text: &str) -> Self {
        Self(text.into())
    }

    /// The location of `relative` under this folder.
    pub fn join(&self, relative: &str) -> Self {
        let (head, path) = self.split();
        Self::normalized(head, &format!("{path}/{relative}"))
    }

    /// As [`Location::join`], for the name of an entry of this folder, which needs no normalising.
    pub(crate) fn child(&self, name: &str) -> Self {
        Self([self.0.trim_end_matches('/'), "/", name].concat().into())
    }

    /// Reads a percent-encoded URI, absolute or relative to this folder.
    pub fn resolve_uri(&self, uri: &str) -> Result<Self> {
        let text = percent_decode_str(uri)
            .decode_utf8()
            .map_err(|_| Error::invalid(format!("the path {uri} is not valid UTF-8")))?;
        Ok(Self::absolute(uri).and_then(|_| Self::absolute(&text)).unwrap_or_else(|| self.join(&text)))
    }

    /// Percent-encodes a relative path, so that [`Location::resolve_uri`] gives it back.
    pub fn encode(relative: &str) -> String {
        utf8_percent_encode(relative, URI_PATH).to_string()
    }

    /// The absolute URI, which [`Location::resolve_uri`] reads back. It is spelled as Hadoop does,
    /// with `file:/p` and the fewest escapes, since Spark compares it as text when it deletes rows.
    pub fn to_uri(&self) -> String {
        let (head, path) = self.split();
        let mut uri = String::from(if head.is_empty() { "file:" } else { head });
        for char in path.chars() {
            let is_other = !(char.is_ascii() || char.is_control() || char.is_whitespace());
            if is_other || "!$&'()*+,;:@".contains(char) {
                uri.push(char);
            } else {
                uri.push_str(&Self::encode(char.encode_utf8(&mut [0; 4])));
            }
        }
        uri
    }

    /// The path from `folder` down to this location, if it lies strictly inside.
    pub fn relative_to(&self, folder: &Self) -> Option<&str> {
        self.0.strip_prefix(folder.0.trim_end_matches('/'))?.strip_prefix('/').filter(|rest| !rest.is_empty())
    }

    /// Whether `other` is this folder or lies in it, under any of their schemes.
    pub fn holds(&self, other: &Self) -> bool {
        let (folder, other) = (self.canonical(), other.canonical());
        folder == other || other.relative_to(&folder).is_some()
    }

    pub fn parent(&self) -> Self {
        self.join("..")
    }

    /// The last segment.
    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// `None` for the local file system.
    pub fn scheme(&self) -> Option<&str> {
        if self.0.starts_with('/') { None } else { self.0.split(':').next() }
    }

    /// One spelling for the schemes and hosts that name the same store. Tables record theirs as it was given,
    /// since an engine may know only that one.
    pub fn canonical(&self) -> Self {
        let Some(scheme) = self.scheme().filter(|scheme| !["s3", "gs"].contains(scheme)) else {
            return self.clone();
        };
        let (head, path) = self.split();
        let authority = &head[scheme.len()..];
        Self::from_normal(&match scheme.to_ascii_lowercase().as_str() {
            "s3a" | "s3n" => format!("s3{authority}{path}"),
            "abfs" | "abfss" | "az" | "azure" | "wasb" | "wasbs" => {
                format!("abfss{}{path}", authority.replacen(".blob.", ".dfs.", 1))
            }
            other => format!("{other}{authority}{path}"),
        })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The scheme and authority, and the path.
    fn split(&self) -> (&str, &str) {
        let Some(scheme) = self.scheme() else { return ("", &self.0) };
        let start = scheme.len() + if self.0[scheme.len()..].starts_with("://") { 3 } else { 1 };
        self.0.split_at(self.0[start..].find('/').map_or(self.0.len(), |at| start + at))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The folder `name=value` for one partition field, as one safe path segment.
///
/// The log holds the real value, so the name only helps people: a long one is
/// cut to fit the file system.
pub fn partition_folder(name: &str, value: &str) -> String {
    const LONGEST_PART: usize = 120;
    let escaped = |text: &str| {
        let mut out = String::new();
        for byte in text.bytes() {
            if out.len() >= LONGEST_PART {
                break;
            } else if byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) {
                out.push(byte.into());
            } else {
                let _ = write!(out, "%{byte:02X}");
            }
        }
        out
    };
    format!("{}={}", escaped(name), escaped(value))
}
