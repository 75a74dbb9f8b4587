//! What an expression may know about the statement that it is part of.

use std::fmt;

use chrono::{DateTime, LocalResult, Offset, TimeDelta, TimeZone};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use crate::types::{MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::{Result, error};

/// The session's settings, fixed for one statement.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Env {
    /// The session time zone.
    pub zone: Zone,
    /// When the statement started, in microseconds since the epoch.
    pub now: i64,
    /// The current catalog.
    pub catalog: String,
    /// The current namespace, with its parts joined by dots.
    pub namespace: String,
    /// The user's name.
    pub user: String,
    /// The number of the task, where a cluster runs each by itself. Counters and seeds depend on it, as in Spark.
    pub task: i64,
}

/// A time zone, as `java.time.ZoneId` knows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Zone {
    /// Seconds east of Greenwich.
    Fixed(i32),
    /// A region of the time zone database.
    Region(Tz),
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.to_string()
    }
}

impl TryFrom<String> for Zone {
    type Error = datafusion::common::DataFusionError;

    fn try_from(name: String) -> Result<Self> {
        Self::parse(&name)
    }
}

impl Default for Zone {
    fn default() -> Self {
        Self::UTC
    }
}

/// The three-letter ids that Java still accepts.
#[rustfmt::skip]
const SHORT_IDS: &[(&str, &str)] = &[
    ("ACT", "Australia/Darwin"), ("AET", "Australia/Sydney"), ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"), ("AST", "America/Anchorage"), ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"), ("CAT", "Africa/Harare"), ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"), ("CTT", "Asia/Shanghai"), ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"), ("EST", "-05:00"), ("HST", "-10:00"), ("IET", "America/Indiana/Indianapolis"),
    ("IST", "Asia/Kolkata"), ("JST", "Asia/Tokyo"), ("MIT", "Pacific/Apia"), ("MST", "-07:00"),
    ("NET", "Asia/Yerevan"), ("NST", "Pacific/Auckland"), ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"), ("PRT", "America/Puerto_Rico"), ("PST", "America/Los_Angeles"),
    ("SST", "Pacific/Guadalcanal"), ("VST", "Asia/Ho_Chi_Minh"),
];

impl Zone {
    /// Coordinated universal time.
    pub const UTC: Self = Self::Fixed(0);

    /// Reads a region id (`Europe/Lisbon`), a short id (`PST`) or an offset (`+01:00`, `UTC+8`, `Z`).
    pub fn parse(text: &str) -> Result<Self> {
        Self::lookup(text).ok_or_else(|| {
            error::runtime(
                "INVALID_TIMEZONE",
                format!(
                    "The time zone '{text}' is invalid. Use a region such as 'America/Los_Angeles', \
                     or an offset between '-18:00' and '+18:00'."
                ),
            )
        })
    }

    /// Like [`Zone::parse`], without the cost of an error.
    pub fn lookup(text: &str) -> Option<Self> {
        let text = SHORT_IDS.iter().find(|(id, _)| *id == text).map_or(text, |(_, zone)| zone);
        if matches!(text, "Z" | "UTC" | "GMT" | "UT") {
            return Some(Self::UTC);
        }
        let offset = ["UTC", "GMT", "UT"].iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
        match offset.as_bytes().first() {
            Some(b'+') => offset_seconds(&offset[1..]).map(Self::Fixed),
            Some(b'-') => offset_seconds(&offset[1..]).map(|seconds| Self::Fixed(-seconds)),
            _ => text.parse().ok().map(Self::Region),
        }
    }

    /// Seconds east of Greenwich at an instant, which is in microseconds since the epoch.
    pub fn offset_at(self, instant: i64) -> i32 {
        match self {
            Self::Fixed(seconds) => seconds,
            Self::Region(tz) => tz.offset_from_utc_datetime(&within_rules(instant)).fix().local_minus_utc(),
        }
    }

    /// The wall clock at an instant. Both are in microseconds since 1970-01-01 00:00.
    pub fn to_local(self, instant: i64) -> i64 {
        instant.saturating_add(i64::from(self.offset_at(instant)) * MICROS_PER_SECOND)
    }

    /// The instant of a wall clock time. As in Java, a time that occurs twice is the earlier, and one that
    /// is skipped moves later by the length of the gap.
    pub fn to_instant(self, local: i64) -> i64 {
        let offset = match self {
            Self::Fixed(seconds) => seconds,
            Self::Region(tz) => {
                let time = within_rules(local);
                match tz.offset_from_local_datetime(&time) {
                    LocalResult::Single(offset) | LocalResult::Ambiguous(offset, _) => offset,
                    LocalResult::None => tz.offset_from_utc_datetime(&(time - TimeDelta::days(1))),
                }
                .fix()
                .local_minus_utc()
            }
        };
        local.saturating_sub(i64::from(offset) * MICROS_PER_SECOND)
    }
}

/// A time with the same offset as `micros` that the zone tables cover. They end in 2099, whereas Java goes
/// on applying the last rule, so a later time moves to a year with the same calendar.
fn within_rules(micros: i64) -> chrono::NaiveDateTime {
    use crate::cast::calendar::{civil_from_days, days_from_civil};
    let mut days = micros.div_euclid(MICROS_PER_DAY).max(-700_000);
    let (year, ..) = civil_from_days(days);
    if year >= 2100 {
        let march = days_from_civil(year, 3, 1);
        let twin = (2070..2098).map(|y| days_from_civil(y, 3, 1)).find(|d| (march - d) % 7 == 0);
        days -= march - twin.unwrap_or(march);
    }
    let micros = days * MICROS_PER_DAY + micros.rem_euclid(MICROS_PER_DAY);
    DateTime::from_timestamp_micros(micros).unwrap_or_default().naive_utc()
}

fn offset_seconds(text: &str) -> Option<i32> {
    if !text.bytes().all(|b| b.is_ascii_digit() || b == b':') {
        return None;
    }
    let parts: Vec<&str> = match text.len() {
        _ if text.contains(':') => text.split(':').collect(),
        1 | 2 => vec![text],
        4 => vec![&text[..2], &text[2..]],
        6 => vec![&text[..2], &text[2..4], &text[4..]],
        _ => return None,
    };
    if parts.len() > 3 {
        return None;
    }
    let mut seconds = 0;
    for (part, unit) in parts.iter().zip([3600, 60, 1]) {
        seconds += unit * part.parse::<i32>().ok().filter(|n| *n < 60 && part.len() <= 2)?;
    }
    (seconds <= 18 * 3600).then_some(seconds)
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Fixed(0) => f.write_str("UTC"),
            Self::Fixed(seconds) => {
                let (sign, n) = (if seconds < 0 { '-' } else { '+' }, seconds.abs());
                write!(f, "{sign}{:02}:{:02}", n / 3600, n / 60 % 60)?;
                if n % 60 == 0 { Ok(()) } else { write!(f, ":{:02}", n % 60) }
            }
            Self::Region(tz) => f.write_str(tz.name()),
        }
    }
}
