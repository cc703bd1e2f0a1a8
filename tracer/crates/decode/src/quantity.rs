//! Kubernetes' quantities, such as `500m` and `2Gi`.

const DECIMAL: [(&str, i32); 10] = [
    ("n", -9),
    ("u", -6),
    ("m", -3),
    ("", 0),
    ("k", 3),
    ("M", 6),
    ("G", 9),
    ("T", 12),
    ("P", 15),
    ("E", 18),
];
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

pub fn parse(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (number, suffix) = unsigned.split_at(
        unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()),
    );
    let decimal = DECIMAL.iter().find(|(name, _)| *name == suffix).map(|(_, power)| *power);
    let decimal = decimal.or_else(|| suffix.strip_prefix(['e', 'E'])?.parse().ok());
    let binary = || {
        (1..).zip(BINARY).find(|(_, name)| *name == suffix).map(|(power, _)| 1024_f64.powi(power))
    };
    let scale =
        decimal.map(|power| 10_f64.powi(power)).or_else(binary).filter(|_| !text.is_empty())?;
    // With no digit at all, it is zero.
    let size = format!("0{number}").parse::<f64>().ok()? * scale;
    Some(if text.starts_with('-') { -size } else { size })
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn reads_what_kubernetes_reads() {
        assert_eq!(["500m", "2Ki", "-1e3", "1E"].map(parse), [0.5, 2048.0, -1e3, 1e18].map(Some));
        for refused in ["", "512MB", "100K", "2g", "1 Gi", "1.2.3", "1e"] {
            assert_eq!(parse(refused), None, "{refused}");
        }
    }
}
