//! The head of a saved log line, in each way that journalctl, syslog and the programs themselves print it.

use events::{Nanos, SECOND};
use jiff::{civil, tz::Offset};

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
/// Every time zone is a multiple of this from UTC.
pub const ZONE_STEP: Nanos = 900 * SECOND;
/// A program's own time is trusted up to this long before its line was stamped.
pub(crate) const MAX_LAG: Nanos = 60 * SECOND;
const DAY: Nanos = 86_400 * SECOND;
/// It is a leap year, so any day exists in it.
pub const UNKNOWN_YEAR: i16 = 2000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stamp {
    /// As printed, with the zone's distance from UTC if that was too.
    Dated {
        local_ns: Nanos,
        zone_ns: Option<Nanos>,
    },
    Yearless {
        month: i8,
        day: i8,
        time_ns: Nanos,
    },
    SinceBoot(Nanos),
}

#[derive(Debug, PartialEq)]
pub struct Head<'l> {
    pub stamp: Stamp,
    /// The stamp has no fraction of a second.
    pub is_coarse: bool,
    /// Empty for a line that a program wrote to its own file.
    pub host: &'l str,
    pub tag: &'l str,
    pub pid: Option<u32>,
    pub message: &'l str,
}

fn midnight_ns(year: i16, month: i8, day: i8) -> Option<Nanos> {
    let date = civil::Date::new(year, month, day).ok().filter(|_| (1970..2043).contains(&year))?;
    Some(Offset::UTC.to_timestamp(date.into()).ok()?.as_second() * SECOND)
}

impl Stamp {
    /// A missing year is the one that puts the stamp nearest to `near_ns`.
    pub fn resolve(self, near_ns: Nanos) -> Nanos {
        match self {
            Self::Dated { local_ns: at_ns, .. } | Self::SinceBoot(at_ns) => at_ns,
            Self::Yearless { month, day, time_ns } => {
                let year = 1970 + (near_ns / (DAY * 1461 / 4)) as i16;
                let candidates =
                    (year - 1..=year + 1).filter_map(|year| midnight_ns(year, month, day));
                candidates.min_by_key(|at_ns| (at_ns - near_ns).abs()).unwrap_or(near_ns) + time_ns
            }
        }
    }

    pub fn unix_ns(self) -> Option<Nanos> {
        let Self::Dated { local_ns, zone_ns } = self else { return None };
        Some(local_ns - zone_ns?)
    }

    pub fn in_unknown_year(self) -> Option<Nanos> {
        let Self::Yearless { month, day, .. } = self else { return None };
        midnight_ns(UNKNOWN_YEAR, month, day)
    }
}

/// `S` or `S.F`, and what follows.
pub fn seconds(text: &str) -> Option<(Nanos, &str)> {
    let (number, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits =
        fraction.bytes().take_while(u8::is_ascii_digit).chain(std::iter::repeat(b'0')).take(9);
    let nanos = digits.fold(0, |nanos, digit| 10 * nanos + Nanos::from(digit - b'0'));
    Some((
        Nanos::from(whole.parse::<u32>().ok().filter(|whole| *whole < 1 << 30)?) * SECOND + nanos,
        rest,
    ))
}

/// `HH:MM:SS` or `HH:MM:SS.F`, and what follows.
fn time_of_day(text: &str) -> Option<(Nanos, &str)> {
    let part = |range: std::ops::Range<usize>| {
        text.get(range)?.strip_suffix(':')?.parse::<u8>().ok().map(Nanos::from)
    };
    let (hours, minutes) = (part(0..3)?, part(3..6)?);
    let (nanos, rest) = seconds(&text[6..]).filter(|(nanos, _)| *nanos < 61 * SECOND)?;
    Some(((hours * 60 + minutes) * 60 * SECOND + nanos, rest))
}

/// RFC 3339, with a space or a `T`, and with or without a colon in the zone.
pub fn dated(text: &str) -> Option<(Stamp, &str)> {
    let date = text.get(..11).filter(|date| date.is_ascii() && date.as_bytes()[4] == b'-')?;
    let day_ns =
        midnight_ns(date[..4].parse().ok()?, date[5..7].parse().ok()?, date[8..10].parse().ok()?)?;
    let (time_ns, rest) = time_of_day(&text[11..])?;
    let (zone, rest) = rest.split_at(rest.find([' ', '"']).unwrap_or(rest.len()));
    let zone_ns = match zone.replace(':', "").parse::<i16>() {
        Ok(zone) => Some(Nanos::from(zone / 100 * 60 + zone % 100) * 60 * SECOND),
        Err(_) => (zone == "Z").then_some(0),
    };
    Some((Stamp::Dated { local_ns: day_ns + time_ns, zone_ns }, rest))
}

fn yearless(text: &str) -> Option<(Stamp, &str)> {
    let month = MONTHS.iter().position(|name| text.starts_with(name))? as i8 + 1;
    let (day, rest) = text[3..].trim_start().split_once(' ')?;
    let (time_ns, rest) = time_of_day(rest)?;
    Some((Stamp::Yearless { month, day: day.parse().ok()?, time_ns }, rest))
}

/// `[   12.345678]`, as journalctl and the kernel print it.
pub fn since_boot(text: &str) -> Option<(Nanos, &str)> {
    let (at_ns, rest) = seconds(text.strip_prefix('[')?.trim_start())?;
    Some((at_ns, rest.strip_prefix(']')?))
}

/// The time and the pid in klog's own header.
pub fn klog(text: &str) -> Option<(Stamp, Option<u32>)> {
    let date = text.strip_prefix(['I', 'W', 'E', 'F'])?.get(..5).filter(|date| date.is_ascii())?;
    let (month, day) = (date[..2].parse().ok()?, date[2..4].parse().ok()?);
    let (time_ns, rest) = time_of_day(&text[6..])?;
    Some((Stamp::Yearless { month, day, time_ns }, rest.split_whitespace().next()?.parse().ok()))
}

/// The time that a program put into its own line.
pub fn own_stamp(message: &str) -> Option<Stamp> {
    klog(message)
        .map(|(stamp, _)| stamp)
        .or_else(|| Some(dated(message.strip_prefix("time=\"")?)?.0))
}

/// The program's own time is finer than the log's, and may be in another zone.
pub fn refine(stamped_ns: Nanos, own: Stamp) -> Option<Nanos> {
    let own_ns = match own {
        Stamp::Dated { local_ns: at_ns, .. } | Stamp::Yearless { time_ns: at_ns, .. } => at_ns,
        Stamp::SinceBoot(_) => return None,
    };
    let lag_ns = (stamped_ns + SECOND - own_ns).rem_euclid(ZONE_STEP);
    (lag_ns <= MAX_LAG).then_some(stamped_ns + SECOND - lag_ns)
}

impl<'l> Head<'l> {
    pub fn parse(text: &'l str) -> Option<Self> {
        Self::of_the_system(text).or_else(|| Self::of_a_program(text))
    }

    fn of_the_system(text: &'l str) -> Option<Self> {
        let monotonic = || since_boot(text).map(|(at_ns, rest)| (Stamp::SinceBoot(at_ns), rest));
        let (stamp, rest) = yearless(text).or_else(|| dated(text)).or_else(monotonic)?;
        let is_coarse = !text[..text.len() - rest.len()].contains('.');
        let (host, rest) = rest.strip_prefix(' ')?.split_once(' ')?;
        let (writer, message) = rest.split_once(' ').unwrap_or((rest, ""));
        let writer = writer.strip_suffix(':')?;
        let (tag, pid) =
            writer.strip_suffix(']').and_then(|it| it.split_once('[')).unwrap_or((writer, ""));
        Some(Self { stamp, is_coarse, host, tag, pid: pid.parse().ok(), message })
    }

    fn of_a_program(text: &'l str) -> Option<Self> {
        // talosctl puts the node's name first.
        let named = text.split_once(": {\"").filter(|(host, _)| !host.contains([' ', '"']));
        let message = named.map_or(text, |(host, _)| &text[host.len() + 2..]);
        let json = || {
            let ts = message.strip_prefix("{\"ts\":")?.split(',').next()?.parse::<f64>().ok()?;
            let local_ns =
                (if ts < 1e11 { ts * 1e9 } else { ts * 1e6 } as Nanos).clamp(0, events::TIME_LIMIT);
            Some(Stamp::Dated { local_ns, zone_ns: Some(0) })
        };
        let tag = if message.starts_with("time=") { "containerd" } else { crate::layout::COMM };
        Some(Self {
            stamp: own_stamp(message).or_else(json)?,
            is_coarse: false,
            host: "",
            tag,
            pid: None,
            message,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: Nanos = 1_709_208_000 * SECOND;

    #[test]
    fn each_format_gives_the_same_line() {
        for (stamp, at_ns) in [
            ("Feb 29 12:00:00", NOON),
            ("Feb 29 12:00:00.250000", NOON + SECOND / 4),
            ("2024-02-29T12:00:00+0100", NOON),
            ("2024-02-29T12:00:00.25-07:00", NOON + SECOND / 4),
            ("[    3.500000]", 7 * SECOND / 2),
        ] {
            let text = format!("{stamp} n1 kubelet[7]: a: b");
            let head = Head::parse(&text).unwrap();
            assert_eq!(
                (head.stamp.resolve(NOON), head.host, head.tag, head.pid, head.message),
                (at_ns, "n1", "kubelet", Some(7), "a: b")
            );
        }
    }

    #[test]
    fn a_programs_own_time_refines_a_stamp_in_any_zone() {
        let own = own_stamp("I0229 17:30:00.250000 1 a.go:1] x").unwrap();
        assert_eq!(refine(NOON, own), Some(NOON + SECOND / 4));
        assert_eq!(refine(NOON + 300 * SECOND, own), None);
    }

    #[test]
    fn a_missing_year_is_the_nearest() {
        let stamp = Head::parse("Dec 31 12:00:00 n a: b").unwrap().stamp;
        assert_eq!(stamp.resolve(NOON), NOON - 60 * DAY);
    }

    proptest::proptest! {
        #[test]
        fn no_line_panics(text in r"(Feb  ?|2024-|\[ *|I0|time=.|\{.ts.:)?([0-9]{1,12}|[-:.T +\]é]){0,24}") {
            Head::parse(&text).map(|head| head.stamp.resolve(NOON));
        }
    }
}
