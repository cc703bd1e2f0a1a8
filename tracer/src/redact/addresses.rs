//! Finds IP and MAC addresses in any text, and numbers them in ranges that no site uses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use foldhash::HashMap;

/// Reserved by RFC 1112. Labs and clusters do borrow the documentation ranges.
const FIRST_V4: Ipv4Addr = Ipv4Addr::new(240, 0, 0, 0);
/// For documentation, by RFC 9637.
const FIRST_V6: Ipv6Addr = Ipv6Addr::new(0x3fff, 0, 0, 0, 0, 0, 0, 0);

#[derive(Default)]
pub struct Addresses(HashMap<String, u32>);

/// Calls `replace` on each longest run of characters that `belongs` accepts.
fn each_run(
    text: &str,
    belongs: fn(char) -> bool,
    mut replace: impl FnMut(&str) -> Option<String>,
) -> String {
    let (mut out, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(start) = rest.find(belongs) {
        let end = rest[start..].find(|c| !belongs(c)).map_or(rest.len(), |length| start + length);
        out.push_str(&rest[..start]);
        out.push_str(replace(&rest[start..end]).as_deref().unwrap_or(&rest[start..end]));
        rest = &rest[end..];
    }
    out + rest
}

fn is_mac(text: &str) -> bool {
    text.len() == 17 && text.split(':').all(|part| part.len() == 2)
}

impl Addresses {
    fn number(&mut self, address: String) -> u32 {
        let next = self.0.len() as u32 + 1;
        *self.0.entry(address).or_insert(next)
    }

    /// Loopback and unspecified addresses say nothing of a site, and rules need them.
    fn stand_in(&mut self, address: IpAddr) -> Option<String> {
        if address.is_loopback() || address.is_unspecified() || address.to_canonical() != address {
            return None;
        }
        let number = self.number(address.to_string());
        // The low bits stay clear, so that a range's address still reads as one.
        Some(match address {
            IpAddr::V4(_) => Ipv4Addr::from(FIRST_V4.to_bits() | number << 8).to_string(),
            IpAddr::V6(_) => {
                Ipv6Addr::from(FIRST_V6.to_bits() | u128::from(number) << 64).to_string()
            }
        })
    }

    fn replace_colon_run(&mut self, run: &str) -> Option<String> {
        if is_mac(run) {
            let [_, a, b, c] = self.number(run.to_lowercase()).to_be_bytes();
            return Some(format!("02:00:00:{a:02x}:{b:02x}:{c:02x}"));
        }
        // Punctuation around an address is made of the same characters.
        let bare = run.trim_end_matches('.');
        let unled = bare.split_once(':').map_or(bare, |(_, rest)| rest);
        let forms = [
            bare,
            bare.strip_suffix(':').unwrap_or(bare),
            unled,
            unled.strip_suffix(':').unwrap_or(unled),
        ];
        let (form, address) =
            forms.into_iter().find_map(|form| Some((form, form.parse::<Ipv6Addr>().ok()?)))?;
        Some(run.replacen(form, &self.stand_in(address.into())?, 1))
    }

    pub fn replace(&mut self, text: &str) -> String {
        let text = each_run(
            text,
            |c| c.is_ascii_hexdigit() || ":.".contains(c),
            |run| self.replace_colon_run(run),
        );
        each_run(
            &text,
            |c| c.is_ascii_digit() || c == '.',
            |run| {
                let form = run.trim_matches('.');
                Some(run.replacen(form, &self.stand_in(form.parse::<Ipv4Addr>().ok()?.into())?, 1))
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_gets_one_stand_in_wherever_it_is() {
        let mut addresses = Addresses::default();
        for (text, expected) in [
            ("https://10.1.2.3:6443/readyz", "https://240.0.1.0:6443/readyz"),
            ("10.1.2.30,10.1.2.3.", "240.0.2.0,240.0.1.0."),
            ("[fd00::1]:443 at:FD00:0::1: no", "[3fff:0:0:3::]:443 at:3fff:0:0:3::: no"),
            ("::ffff:10.1.2.3 52:54:00:12:34:56", "::ffff:240.0.1.0 02:00:00:00:00:04"),
            (
                "127.0.0.1 0.0.0.0 [::1] v1.34.3 12:30:01 254:0",
                "127.0.0.1 0.0.0.0 [::1] v1.34.3 12:30:01 254:0",
            ),
        ] {
            assert_eq!(addresses.replace(text), expected);
        }
    }
}
