//! Numbers as people write them: `1234.5`, `1,234.50`, `1.234,50`, `1 234,5`, `(20.25)`.

use serde::{Deserialize, Serialize};

/// Which of the point and the comma comes before the fraction. The other one groups thousands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Mark {
    Point,
    Comma,
}

/// A number as programs write it, without an exponent and with at most 18 digits.
#[derive(Clone, Copy)]
pub(super) struct Short {
    pub is_negative: bool,
    /// The digits, as if there were no point.
    pub digits: i64,
    pub whole: usize,
    pub scale: usize,
}

impl Short {
    #[inline]
    pub fn parse(text: &str) -> Option<Self> {
        let (is_negative, bytes) = match text.as_bytes() {
            [b'-', rest @ ..] => (true, rest),
            bytes => (false, bytes),
        };
        if bytes.len() > 18 {
            return None;
        }
        let (mut digits, mut whole) = (0, bytes.len());
        for (at, byte) in bytes.iter().enumerate() {
            match byte {
                b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
                b'.' if whole == bytes.len() && at + 1 < whole => whole = at,
                _ => return None,
            }
        }
        let scale = bytes.len().saturating_sub(whole + 1);
        (whole == 1 || whole > 1 && bytes[0] != b'0').then_some(Self { is_negative, digits, whole, scale })
    }

    pub fn signed(self) -> i64 {
        if self.is_negative { -self.digits } else { self.digits }
    }

    /// Whether it is like `1.234`, in which the point might group thousands.
    pub fn may_be_grouped(self) -> bool {
        self.scale == 3 && self.whole <= 3 && self.digits >= 1000
    }
}

/// What was unusual in a number's spelling.
#[derive(Clone, Copy, Default)]
pub(super) struct Spelling {
    pub is_unusual: bool,
    /// It might be a telephone number, an address or a code, unless its column has fractions.
    pub is_doubtful: bool,
}

fn digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// Writes `text` to `plain` as programs would, if it is a number with this `mark`.
pub(super) fn respell(text: &str, mark: Mark, plain: &mut String) -> Option<Spelling> {
    let (point, other) = if mark == Mark::Point { ('.', ',') } else { (',', '.') };
    let after = text.strip_suffix('-').or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    let negated = text.strip_prefix(['-', '−']).or(after);
    let unsigned = negated.or(text.strip_prefix('+')).unwrap_or(text);
    plain.clear();
    plain.extend(negated.map(|_| '-'));
    if ["NaN", "Inf", "Infinity"].iter().any(|word| word.eq_ignore_ascii_case(unsigned)) {
        plain.push_str(unsigned);
        return Some(Spelling::default());
    }
    let (first, mut rest) = digits(unsigned);
    plain.push_str(first);
    let grouper = rest.chars().next().filter(|ch| *ch == other || " \u{A0}\u{202F}'’".contains(*ch));
    let (mut groups, mut last) = (0, 3);
    while let Some((group, more)) = grouper.and_then(|grouper| rest.strip_prefix(grouper)).map(digits) {
        // In India the groups before the last have two digits.
        let is_indian =
            group.len() == 2 && grouper == Some(',') && first.len() <= 2 && (groups == 0 || last == 2);
        if !(1..=3).contains(&first.len()) || first.starts_with('0') || group.len() != 3 && !is_indian {
            return None;
        }
        plain.push_str(group);
        (groups, last, rest) = (groups + 1, group.len(), more);
    }
    let (fraction, exponent) = rest.strip_prefix(point).map_or(("", rest), digits);
    let has_point = exponent.len() < rest.len();
    let power = exponent
        .strip_prefix(['e', 'E'])
        .map(|power| digits(power.strip_prefix(['-', '+']).unwrap_or(power)));
    let ends_well = power.map_or(exponent.is_empty(), |(power, rest)| !power.is_empty() && rest.is_empty());
    let has_digits = match mark {
        Mark::Comma if has_point => !first.is_empty() && !fraction.is_empty(),
        _ => !first.is_empty() || !fraction.is_empty(),
    };
    if last != 3 || !ends_well || !has_digits {
        return None;
    }
    plain.extend([if has_point { "." } else { "" }, fraction, exponent]);
    let is_telephone = grouper == Some(' ') || text.starts_with('+') && first.len() > 7;
    Some(Spelling {
        is_unusual: groups > 0 || after.is_some() || has_point && mark == Mark::Comma,
        is_doubtful: after.is_some() || is_telephone || grouper == Some('.') && groups == 3,
    })
}

/// The unscaled value of a plain number, rounded half up, and whether nothing was rounded away.
pub(super) fn scaled(plain: &str, scale: i8) -> Option<(i128, bool)> {
    let unsigned = plain.trim_start_matches('-');
    let (mantissa, power) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let kept = whole.len() as i64 + i64::from(power.parse::<i16>().ok()?) + i64::from(scale);
    let all = || whole.chars().chain(fraction.chars());
    let mut digits = all().chain(std::iter::repeat('0')).take(kept.max(0) as usize);
    let value = digits
        .try_fold(0_i128, |value, digit| value.checked_mul(10)?.checked_add(digit.to_digit(10)?.into()))?;
    let dropped = || all().skip(kept.max(0) as usize);
    let value = value.checked_add((kept >= 0 && dropped().next() >= Some('5')).into())?;
    let value = if unsigned.len() < plain.len() { -value } else { value };
    all().all(|digit| digit.is_ascii_digit()).then(|| (value, dropped().all(|digit| digit == '0')))
}
