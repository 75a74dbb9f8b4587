//! Chooses a type for values that are text, and how their numbers and dates are spelled.
//!
//! A type is chosen only if it keeps every value: `007` stays a string, and a long number never passes through
//! a float. A spelling with two meanings, such as `1,234` or `03/04/2026`, is settled by an option, else by
//! the other values of its column, else by the other columns. It is never guessed.

use std::sync::Arc;

use arrow::datatypes::DataType;
use lagoa_table::{Error, Result, Type};
use serde::{Deserialize, Serialize};

use super::Casts;
use super::moment::{Order, Written};
use super::number::{Mark, Short, respell};
use super::pattern::Pattern;
use crate::Options;

const BOOLEAN: u32 = 1;
const INT: u32 = 1 << 1;
const LONG: u32 = 1 << 2;
/// A whole number beyond a BIGINT.
const HUGE: u32 = 1 << 3;
const FRACTION: u32 = 1 << 4;
/// A fraction whose digits a DOUBLE would change.
const PRECISE: u32 = 1 << 5;
/// With an exponent, or not finite.
const FLOAT: u32 = 1 << 6;
const DATE: u32 = 1 << 7;
const TIMESTAMP: u32 = 1 << 8;
const TEXT: u32 = 1 << 9;
const NUMBER: u32 = 1 << 10;

/// A number that has a meaning with this [`Mark`] alone.
const ONLY_MARK: [u32; 2] = [1 << 11, 1 << 12];
/// Such as `1.234`, and such as `1,234`.
const EITHER_MARK: [u32; 2] = [1 << 13, 1 << 14];
/// A date that exists in this [`Order`] alone.
const ONLY_ORDER: [u32; 2] = [1 << 15, 1 << 16];
const EITHER_ORDER: u32 = 1 << 17;
const SHORT_YEAR: u32 = 1 << 18;
/// Not as programs write it.
const UNUSUAL: u32 = 1 << 19;
/// See [`super::number::Spelling`].
const DOUBTFUL: u32 = 1 << 20;
const GROUPED_FRACTION: u32 = 1 << 21;
/// Spreadsheets part cells with semicolons where the comma is the decimal mark, and with commas elsewhere.
const AMID_SEMICOLONS: u32 = 1 << 22;
const AMID_COMMAS: u32 = 1 << 23;
/// A date that only a pattern of the user's can read, which may look like a number too.
const PATTERNED: u32 = 1 << 24;

const KINDS: u32 = BOOLEAN | DATE | TIMESTAMP | TEXT | NUMBER;

/// A DOUBLE holds every number of this many digits.
pub(super) const EXACT_DIGITS: usize = 15;

/// What the options say of spellings.
pub(super) struct Rules {
    pub casts: Arc<dyn Casts>,
    pub mark: Option<Mark>,
    pub order: Option<Order>,
    pub infers: bool,
    patterns: Vec<Pattern>,
}

impl Rules {
    pub fn new(options: &Options, casts: Arc<dyn Casts>) -> Result<Self> {
        let given = || options.date_format.iter().chain(&options.timestamp_format);
        let patterns = given().map(|pattern| Pattern::new(pattern)).collect::<Result<_>>()?;
        let order = given().find_map(|pattern| match pattern.chars().next()? {
            'd' => Some(Order::DayFirst),
            'M' => Some(Order::MonthFirst),
            _ => None,
        });
        Ok(Self { casts, mark: options.decimal_mark, order, infers: options.infers, patterns })
    }

    #[inline]
    pub fn moment<'a>(&self, text: &'a str) -> Option<Written<'a>> {
        self.patterns.iter().find_map(|pattern| pattern.parse(text)).or_else(|| Written::parse(text))
    }
}

/// A column's numbers as they read with one [`Mark`].
#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
struct Numbers {
    kinds: u32,
    /// The most digits before the point, and after it.
    whole: usize,
    scale: usize,
}

impl Numbers {
    #[inline]
    fn add(&mut self, kinds: u32, whole: usize, scale: usize) {
        *self =
            Self { kinds: self.kinds | kinds, whole: self.whole.max(whole), scale: self.scale.max(scale) };
    }

    fn see(&mut self, plain: &str) {
        let unsigned = plain.trim_start_matches('-');
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let kept = fraction.trim_end_matches('0');
        let survives = |float: f64| {
            let written = &unsigned[..whole.len() + usize::from(!kept.is_empty()) + kept.len()];
            format!("{float:.0$}", kept.len()).trim_start_matches('0') == written.trim_start_matches('0')
        };
        let kind = match unsigned.as_bytes() {
            [b'0', b'0'..=b'9', ..] => TEXT,
            [b'A'..=b'z', ..] => return self.add(FLOAT, 0, 0),
            _ if unsigned.contains(['e', 'E']) => {
                return self.add(if plain.parse().is_ok_and(f64::is_finite) { FLOAT } else { TEXT }, 0, 0);
            }
            _ if plain.parse::<i32>().is_ok() => INT,
            _ if plain.parse::<i64>().is_ok() => LONG,
            _ if whole == unsigned => HUGE,
            _ if whole.len() + kept.len() <= EXACT_DIGITS || self.kinds & PRECISE != 0 => FRACTION,
            _ if unsigned.parse().is_ok_and(survives) => FRACTION,
            _ => PRECISE,
        };
        self.add(kind, whole.len(), fraction.len());
    }

    fn data_type(self) -> DataType {
        let digits = u8::try_from(self.whole + self.scale).ok().filter(|digits| *digits <= 38);
        let decimal = digits
            .filter(|_| self.kinds & FLOAT == 0)
            .map(|digits| DataType::Decimal128(digits, self.scale as i8));
        match self.kinds {
            INT => DataType::Int32,
            _ if self.kinds & TEXT != 0 => DataType::Utf8,
            _ if self.kinds & !(INT | LONG) == 0 => DataType::Int64,
            _ if self.whole > EXACT_DIGITS => decimal.unwrap_or(DataType::Utf8),
            _ if self.kinds & PRECISE != 0 => decimal.unwrap_or(DataType::Float64),
            _ => DataType::Float64,
        }
    }
}

/// What the values of one column have been so far.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub(super) struct Guess {
    seen: u32,
    numbers: [Numbers; 2],
    /// The first value with two meanings.
    example: Option<Arc<str>>,
}

/// What the columns of the files show together.
#[derive(Clone, Copy, Default)]
pub(super) struct Evidence(u32);

/// How a column's text is read.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Reading {
    pub ty: DataType,
    pub mark: Mark,
    pub order: Option<Order>,
    /// Whether a value of another column could change it.
    pub is_borrowed: bool,
}

/// The one of two flags that is set.
fn only(seen: u32, flags: [u32; 2]) -> Option<usize> {
    (0..2).find(|at| seen & (flags[0] | flags[1]) == flags[*at])
}

pub(super) fn boolean(value: &str) -> Option<bool> {
    let is_true = value.eq_ignore_ascii_case("true");
    (is_true || value.eq_ignore_ascii_case("false")).then_some(is_true)
}

impl Evidence {
    pub fn of<'a>(guesses: impl Iterator<Item = &'a Guess>) -> Self {
        Self(guesses.filter(|guess| !guess.is_text()).fold(0, |seen, guess| seen | guess.seen))
    }
}

impl Guess {
    pub fn amid(separator: u8) -> Self {
        let seen = [(b';', AMID_SEMICOLONS), (b',', AMID_COMMAS)].iter().find(|pair| pair.0 == separator);
        Self { seen: seen.map_or(0, |pair| pair.1), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.seen & KINDS == 0
    }

    /// Whether no further value can make it anything else.
    pub fn is_text(&self) -> bool {
        self.seen & TEXT != 0
    }

    pub fn is_unusual(&self) -> bool {
        self.seen & UNUSUAL != 0
    }

    /// Whether a point before a fraction tells nothing new.
    pub fn has_points(&self) -> bool {
        self.seen & ONLY_MARK[0] != 0
    }

    pub fn see_text(&mut self) {
        self.seen |= TEXT;
    }

    #[inline]
    pub fn see(&mut self, value: &str, rules: &Rules) {
        let value = value.trim_ascii();
        let short = Short::parse(value).filter(|short| short.whole + short.scale <= EXACT_DIGITS);
        match short.filter(|short| rules.patterns.is_empty() && !short.may_be_grouped()) {
            Some(short @ Short { scale: 0, .. }) => {
                let kind = if i32::try_from(short.signed()).is_ok() { INT } else { LONG };
                self.numbers.iter_mut().for_each(|numbers| numbers.add(kind, short.whole, 0));
                self.seen |= NUMBER;
            }
            Some(short) => {
                self.numbers[0].add(FRACTION, short.whole, short.scale);
                self.seen |= NUMBER | ONLY_MARK[0];
            }
            None if value.is_empty() => {}
            None => self.see_other(value, rules),
        }
    }

    fn see_other(&mut self, value: &str, rules: &Rules) {
        let seen = match rules.moment(value) {
            // It counts as a number too, should the column's other values be no dates.
            Some(written) if !rules.patterns.is_empty() && self.number(value).is_some() => {
                moment_kind(&written, rules) | PATTERNED
            }
            Some(written) => moment_kind(&written, rules),
            _ if boolean(value).is_some() => BOOLEAN,
            _ => self.number(value).unwrap_or(TEXT),
        };
        if self.example.is_none() && seen & (EITHER_MARK[0] | EITHER_MARK[1] | EITHER_ORDER | SHORT_YEAR) != 0
        {
            self.example = Some(value.into());
        }
        self.seen |= seen;
    }

    fn number(&mut self, value: &str) -> Option<u32> {
        thread_local!(static PLAIN: std::cell::RefCell<String> = Default::default());
        let spellings = [Mark::Point, Mark::Comma].map(|mark| {
            PLAIN.with_borrow_mut(|plain| {
                respell(value, mark, plain).inspect(|_| self.numbers[mark as usize].see(plain))
            })
        });
        let (has_point, has_comma) = (value.contains('.'), value.contains(','));
        let (spelling, marks) = match spellings {
            [Some(spelling), Some(_)] if has_point || has_comma => {
                (spelling, EITHER_MARK[usize::from(has_comma)])
            }
            [Some(spelling), Some(_)] => (spelling, 0),
            [Some(spelling), None] => (spelling, ONLY_MARK[0]),
            [None, spelling] => (spelling?, ONLY_MARK[1]),
        };
        let when = |is: bool, flag| if is { flag } else { 0 };
        let is_grouped = has_comma && (has_point || value.contains([' ', '\u{A0}', '\u{202F}']));
        let notes = when(spelling.is_unusual, UNUSUAL) | when(spelling.is_doubtful, DOUBTFUL);
        Some(NUMBER | marks | notes | when(is_grouped, GROUPED_FRACTION))
    }

    pub fn merge(&mut self, other: Self) {
        self.seen |= other.seen;
        self.example = self.example.take().or(other.example);
        for (own, other) in self.numbers.iter_mut().zip(other.numbers) {
            own.add(other.kinds, other.whole, other.scale);
        }
    }

    /// How to read the values: as the type that is `known`, or else as one that holds them all.
    pub fn reading(
        &self,
        name: &str,
        known: Option<&DataType>,
        rules: &Rules,
        all: Evidence,
    ) -> Result<Reading> {
        let has = |flags| self.seen & flags != 0;
        let mut reading =
            Reading { ty: DataType::Utf8, mark: Mark::Point, order: rules.order, is_borrowed: false };
        let kinds = self.seen & KINDS;
        let is_number = kinds == NUMBER || has(NUMBER) && has(PATTERNED) && !has(TEXT | BOOLEAN);
        if known.map_or(is_number, DataType::is_numeric) {
            if let Some(mark) = self.mark(name, known.is_some(), rules, all, &mut reading.is_borrowed)? {
                let numbers = self.numbers[mark as usize];
                let is_code = has(DOUBTFUL) && numbers.scale == 0 && rules.mark.is_none();
                (reading.mark, reading.ty) =
                    (mark, if is_code { DataType::Utf8 } else { numbers.data_type() });
            }
        } else if known.map_or(kinds != 0 && kinds & !(DATE | TIMESTAMP) == 0, DataType::is_temporal) {
            reading.order = self.order(name, rules, all, &mut reading.is_borrowed)?;
            if reading.order.is_none_or(|order| !has(ONLY_ORDER[1 - order as usize])) {
                reading.ty = if has(TIMESTAMP) { Type::Timestamp.to_arrow() } else { DataType::Date32 };
            }
        } else if kinds == BOOLEAN {
            reading.ty = DataType::Boolean;
        }
        Ok(Reading { ty: known.cloned().unwrap_or(reading.ty), ..reading })
    }

    /// `None` if the values are not all numbers with one mark.
    fn mark(
        &self,
        name: &str,
        is_known: bool,
        rules: &Rules,
        all: Evidence,
        is_borrowed: &mut bool,
    ) -> Result<Option<Mark>> {
        let has = |flags| self.seen & flags != 0;
        let marks = [Mark::Point, Mark::Comma];
        let (own, others) = (only(self.seen, ONLY_MARK), only(all.0, ONLY_MARK));
        let is_mixed = has(ONLY_MARK[0]) && has(ONLY_MARK[1]);
        let is_unclear = has(EITHER_MARK[0] | EITHER_MARK[1]);
        Ok(match (rules.mark, own.map(|at| marks[at])) {
            (Some(mark), _) => (is_known || !has(ONLY_MARK[1 - mark as usize])).then_some(mark),
            _ if is_mixed && !is_known => None,
            // `1,2` is a list where the other numbers have points.
            (_, Some(Mark::Comma)) if !is_known && has(AMID_COMMAS) && !has(GROUPED_FRACTION) => {
                *is_borrowed = true;
                others.map(|at| marks[at])
            }
            (_, Some(mark)) => Some(mark),
            _ if !is_unclear => Some(Mark::Point),
            _ => {
                *is_borrowed = true;
                let is_plain = !has(EITHER_MARK[1]) && !is_mixed;
                match others.map(|at| marks[at]) {
                    Some(Mark::Comma) if is_plain && has(AMID_COMMAS) => {
                        return Err(self.unclear_number(name));
                    }
                    Some(mark) if !is_mixed => Some(mark),
                    _ if is_plain && !has(AMID_SEMICOLONS) => Some(Mark::Point),
                    _ => return Err(self.unclear_number(name)),
                }
            }
        })
    }

    fn order(
        &self,
        name: &str,
        rules: &Rules,
        all: Evidence,
        is_borrowed: &mut bool,
    ) -> Result<Option<Order>> {
        let has = |flags| self.seen & flags != 0;
        let order = |seen| only(seen, ONLY_ORDER).map(|at| [Order::DayFirst, Order::MonthFirst][at]);
        let is_mixed = has(ONLY_ORDER[0]) && has(ONLY_ORDER[1]);
        let own = rules.order.or(order(self.seen));
        *is_borrowed = own.is_none() && has(EITHER_ORDER);
        let found = own.or(order(all.0).filter(|_| *is_borrowed));
        let (why, year) = match found {
            _ if has(SHORT_YEAR) => ("whose year has two digits", "yy"),
            None if is_mixed => ("some with the day first and some with the month first", "yyyy"),
            None if has(EITHER_ORDER) => ("which may have the day or the month first", "yyyy"),
            _ => return Ok(found),
        };
        let (option, time) =
            if has(TIMESTAMP) { ("timestampFormat", " H:mm:ss") } else { ("dateFormat", "") };
        let such = self.example.as_ref().map(|example| format!(" such as {example}")).unwrap_or_default();
        Err(Error::invalid(format!("the column `{name}` has dates{such}, {why}; the option {option} settles it")).hint(format!(
            "use read_files(path, {option} => 'd/M/{year}{time}') or 'M/d/{year}{time}', or keep the text with \
             schemaHints => '`{name}` STRING'"
        )))
    }

    fn unclear_number(&self, name: &str) -> Error {
        let example = self.example.as_deref().unwrap_or_default();
        Error::invalid(format!(
            "the column `{name}` has numbers such as {example}, which may be a fraction or over a thousand; the \
             option decimalSeparator settles it"
        ))
        .hint(format!(
            "use read_files(path, decimalSeparator => '.') or ',', or keep the text with schemaHints => '`{name}` STRING'"
        ))
    }
}

fn moment_kind(written: &Written, rules: &Rules) -> u32 {
    let order = match written.days {
        _ if written.has_short_year => SHORT_YEAR,
        [Some(one), Some(other)] if one == other => 0,
        [Some(_), Some(_)] => EITHER_ORDER,
        [day_first, _] => ONLY_ORDER[usize::from(day_first.is_none())],
    };
    let kind = match written.time {
        Some(_) if !written.zone.is_empty() && rules.casts.instant(0, written.zone).is_none() => return TEXT,
        Some(_) => TIMESTAMP,
        None => DATE,
    };
    kind | order | if written.is_iso { 0 } else { UNUSUAL }
}

/// Whether a text on its own is a number or a date, as a column's name seldom is.
pub(super) fn is_value(text: &str) -> bool {
    Written::parse(text).is_some()
        || text.contains(|ch: char| ch.is_ascii_digit()) && Guess::default().number(text).is_some()
}
