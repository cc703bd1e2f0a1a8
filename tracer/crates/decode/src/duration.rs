//! Go's duration syntax, which differs from humantime's: `1.5h` and `0`, but no `1d` or `1 s`.

use events::{Nanos, TIME_LIMIT};

pub fn parse(text: &str) -> Option<Nanos> {
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0.0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !in_number(c))?);
        let (unit, tail) = tail.split_at(tail.find(in_number).unwrap_or(tail.len()));
        let scale = match unit {
            "ns" => 1.0,
            "us" | "µs" | "μs" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return None,
        };
        total += number.parse::<f64>().ok()? * scale;
        rest = tail;
        if rest.is_empty() {
            return (total < TIME_LIMIT as f64).then(|| (sign * total).round() as Nanos);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn reads_what_go_reads() {
        assert_eq!(parse("1m30s"), Some(90_000_000_000));
        assert_eq!(parse("1.5s"), Some(1_500_000_000));
        assert_eq!(parse("-2ms"), Some(-2_000_000));
        assert_eq!(parse("0"), Some(0));
        for refused in ["", "20", "1d", "1 s", "s", "1.2.3s", "9999999999h"] {
            assert_eq!(parse(refused), None, "{refused}");
        }
    }
}
