//! Text for a person's eyes. Values and names may hold anything, and none of it may steer a terminal.

use std::borrow::Cow;
use std::env;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::process::Command;
use std::time::Duration;

use indicatif::HumanCount;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::failure::{Failure, Result};

/// Control characters, and those that break a line or reorder the text around them.
pub fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text on one line, with each character that steers a terminal spelled out: `\n`, `\u{1b}`.
pub fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains(steers) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if steers(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

/// Like [`escape`], but it keeps the lines apart and ends each one.
pub fn escape_lines(text: &str) -> String {
    text.lines().map(|line| escape(line).into_owned() + "\n").collect()
}

/// The columns that escaped text takes up.
pub fn width(escaped: &str) -> usize {
    if escaped.is_ascii() { escaped.len() } else { escaped.width() }
}

/// The start of escaped text that fits in `columns`, and the rest. No character is parted from its accents.
pub fn split_at_width(escaped: &str, columns: usize) -> (&str, &str) {
    let mut used = 0;
    let overflow = escaped.grapheme_indices(true).find(|(_, glyph)| {
        used += width(glyph);
        used > columns
    });
    escaped.split_at(overflow.map_or(escaped.len(), |(at, _)| at))
}

/// Escaped text, cut to `columns` with a mark where some is missing.
pub fn clip(escaped: &str, columns: usize) -> Cow<'_, str> {
    if width(escaped) <= columns {
        return escaped.into();
    }
    format!("{}…", split_at_width(escaped, columns.saturating_sub(1)).0).into()
}

/// The columns and the lines of a terminal, as it is now.
pub fn size(stream: impl AsFd) -> (usize, usize) {
    terminal_size::terminal_size_of(stream)
        .map_or((80, 24), |(columns, lines)| (columns.0.into(), lines.0.into()))
}

/// Whether `stream` is a terminal that follows escape codes.
pub fn takes_codes(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb")
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Plain,
    Faint,
    Strong,
    Null,
    Good,
    Bad,
    Keyword,
    Function,
    Number,
}

/// Whether a stream takes colours.
#[derive(Debug, Clone, Copy, Default)]
pub struct Colours(bool);

impl Colours {
    pub fn of(stream: &impl IsTerminal) -> Self {
        Self(takes_codes(stream) && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()))
    }

    pub fn paint(self, style: Style, text: &str) -> Cow<'_, str> {
        let code = match style {
            _ if !self.0 => return text.into(),
            Style::Plain => return text.into(),
            Style::Faint => "2",
            Style::Strong => "1",
            Style::Null => "2;3",
            Style::Good => "32",
            Style::Bad => "31",
            Style::Keyword => "1;36",
            Style::Function => "33",
            Style::Number => "35",
        };
        format!("\x1b[{code}m{text}\x1b[0m").into()
    }
}

/// Writes to standard error. If that is closed, there is nobody left to tell.
pub fn notice(text: &str) {
    say(Style::Plain, text);
}

/// A notice with the time, from a process that runs for long.
pub fn log(text: &str) {
    notice(&format!("{} {text}", humantime::format_rfc3339_seconds(std::time::SystemTime::now())));
}

/// A notice that need not catch the eye.
pub fn aside(text: &str) {
    say(Style::Faint, text);
}

fn say(style: Style, text: &str) {
    let colours = Colours::of(&io::stderr());
    let paint = |line: &str| {
        let line = escape(line);
        let style = if line.starts_with("error: ") { Style::Bad } else { style };
        colours.paint(style, &line).into_owned() + "\n"
    };
    let _ = io::stderr().write_all(text.lines().map(paint).collect::<String>().as_bytes());
}

/// Wipes a progress bar, or the echo of Ctrl-C, off the current line.
pub fn clear_line() {
    if takes_codes(&io::stderr()) {
        let _ = io::stderr().write_all(b"\r\x1b[K");
    }
}

/// The program that the first of `variables` to be set names, with its arguments.
pub fn program(variables: &[&str], otherwise: &str) -> Result<Command> {
    let chosen =
        variables.iter().find_map(|name| env::var(name).ok().filter(|value| !value.trim().is_empty()));
    let line = chosen.as_deref().unwrap_or(otherwise);
    let words = shlex::split(line).unwrap_or_default();
    let unreadable = || Failure::Failed(format!("cannot read `{line}` as a program and its arguments"));
    let (name, arguments) = words.split_first().ok_or_else(unreadable)?;
    let mut command = Command::new(name);
    command.args(arguments);
    Ok(command)
}

/// `1 row`, `2,500 rows`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count: u64 = count.try_into().unwrap_or_default();
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

pub fn time(elapsed: Duration) -> String {
    match elapsed.as_secs_f64() {
        seconds if seconds < 1.0 => format!("{:.1} ms", seconds * 1000.0),
        seconds => format!("{seconds:.2} s"),
    }
}
