//! The meaning of an unquoted scalar. go-yaml follows YAML 1.1, where `no` is a boolean.

use super::Value;

pub fn resolve(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Value::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Value::Bool(false)
        }
        _ => number(text).unwrap_or_else(|| Value::Text(text.to_owned())),
    }
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '-' | '+' | '.')) {
        return None;
    }
    let plain = text.replace('_', "");
    let digits = plain.strip_prefix(['-', '+']).unwrap_or(&plain);
    let (radix, digits) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &digits[2..]),
        [b'0', b'o' | b'O', ..] => (8, &digits[2..]),
        [b'0', b'b' | b'B', ..] => (2, &digits[2..]),
        [b'0', _, ..] => (8, digits),
        _ => (10, digits),
    };
    if !digits.starts_with(['-', '+'])
        && let Ok(magnitude) = i64::from_str_radix(digits, radix)
    {
        return Some(Value::Integer(if plain.starts_with('-') { -magnitude } else { magnitude }));
    }
    let float = plain.parse::<f64>().ok().filter(|float| float.is_finite())?;
    // On its way through JSON, 80.0 becomes 80.
    let is_whole = float.fract() == 0.0 && float.abs() < 1e15;
    Some(if is_whole { Value::Integer(float as i64) } else { Value::Float(float) })
}
