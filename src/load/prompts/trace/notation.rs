//! The ways in which spreadsheets of different countries write numbers and dates.

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;
use serde_json::Value;

const DAY_FIRST: &[&str] = &["%d/%m/%Y ", "%d/%m/%y ", "%d-%m-%Y "];
const MONTH_FIRST: &[&str] = &["%m/%d/%Y ", "%m/%d/%y ", "%m-%d-%Y "];
const UNAMBIGUOUS: &[&str] = &["%Y/%m/%d ", "%Y-%m-%d ", "%d.%m.%Y ", "%d %b %Y ", "%b %d, %Y "];
/// Each has seconds: a spreadsheet that dropped them has spoilt the trace.
const CLOCKS: &[&str] = &["%H:%M:%S%.f", "%I:%M:%S%.f %p"];
const THOUSANDS_MARKS: &[char] = &[',', '.', '\'', ' ', '\u{a0}', '\u{202f}'];

#[derive(Clone, Copy)]
pub struct Notation {
    decimal_mark: char,
    dates: &'static [&'static str],
}

pub const NOTATIONS: [Notation; 3] = [
    Notation { decimal_mark: '.', dates: MONTH_FIRST },
    Notation { decimal_mark: '.', dates: DAY_FIRST },
    Notation { decimal_mark: ',', dates: DAY_FIRST },
];

impl Notation {
    /// `points_group` allows a point to stand between thousands in a number that has no fraction.
    pub fn number(self, value: &Value, points_group: bool) -> Option<f64> {
        let Some(text) = value.as_str().map(str::trim) else { return value.as_f64() };
        let (whole, fraction) = text.split_once(self.decimal_mark).unwrap_or((text, ""));
        let groups: Vec<&str> = whole.split(THOUSANDS_MARKS).collect();
        let is_grouped = (1..=3).contains(&groups[0].len())
            && !groups[0].starts_with('0')
            && groups[1..].iter().all(|group| group.len() == 3)
            && (points_group || !fraction.is_empty() || !whole.contains('.'));
        let point = if fraction.is_empty() { "" } else { "." };
        let number = format!("{}{point}{fraction}", groups.concat()).parse::<f64>().ok();
        number.filter(|number| number.is_finite() && (groups.len() == 1 || is_grouped))
    }

    /// A date with no zone is taken as UTC.
    pub fn date_us(self, text: &str) -> Option<i64> {
        let spelt = |format: &&str| {
            let (date, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
            // `%Y` takes the 16 of 16/11/23 for a year too.
            let date = date.to_date().ok().filter(|date| date.year() >= 1970)?;
            let clock = text.get(length..)?;
            Some(date.to_datetime(CLOCKS.iter().find_map(|format| Time::strptime(format, clock).ok())?))
        };
        let civil =
            || text.parse::<DateTime>().ok().or_else(|| self.dates.iter().chain(UNAMBIGUOUS).find_map(spelt));
        let time = text.parse::<Timestamp>().ok().or_else(|| Offset::UTC.to_timestamp(civil()?).ok());
        time.map(Timestamp::as_microsecond)
    }
}
