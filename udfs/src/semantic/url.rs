use url::Host;

use super::{SemanticType, by_majority};
use crate::docs::FunctionDoc;

pub static TYPE: SemanticType = SemanticType {
    name: "url",
    doc: FunctionDoc::new(
        "is_url",
        "Whether the value is an `http`, `https`, `ftp`, `ftps`, `sftp`, `ws` or `wss` address with a \
         valid host, and nothing that would need escaping. Letters of any script are allowed. Other \
         URIs, such as `mailto:` and `urn:`, are not web addresses.",
        ("is_url('example.com/a')", "false"),
    ),
    lengths: 6..=usize::MAX,
    starts: |first| b"hfsw".contains(&first.to_ascii_lowercase()),
    needs: Some(b':'),
    forms: 1,
    form: |text| read_url(text).map(|()| 0),
    detect: by_majority,
};

const SCHEMES: [&str; 7] = ["https", "http", "ftp", "ftps", "sftp", "ws", "wss"];

/// A table of the bytes that are ASCII letters, digits, or among `marks`.
const fn alphanumeric_or(marks: &[u8]) -> [bool; 256] {
    let (mut table, mut at) = ([false; 256], 0);
    while at < 256 {
        table[at] = (at as u8).is_ascii_alphanumeric();
        at += 1;
    }
    at = 0;
    while at < marks.len() {
        table[marks[at] as usize] = true;
        at += 1;
    }
    table
}

fn is_all(table: &[bool; 256], text: &str) -> bool {
    text.bytes().fold(true, |all, byte| all & table[usize::from(byte)])
}

/// A browser's parser repairs sloppy input, so only the host goes to one.
fn read_url(text: &str) -> Option<()> {
    let colon = text.bytes().take(6).position(|byte| byte == b':')?;
    let rest = text[colon..].strip_prefix("://")?;
    SCHEMES.iter().find(|scheme| scheme.eq_ignore_ascii_case(&text[..colon]))?;
    let (authority, path) =
        rest.split_at(memchr::memchr3(b'/', b'?', b'#', rest.as_bytes()).unwrap_or(rest.len()));
    (is_escaped(path) && is_authority(authority)).then_some(())
}

fn is_authority(authority: &str) -> bool {
    if is_domain(authority).is_some() {
        return true;
    }
    let (user, place) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (host, port) = place.rsplit_once(':').filter(|_| !place.ends_with(']')).unwrap_or((place, "0"));
    let is_host = is_domain(host).is_some()
        || host.parse::<std::net::Ipv4Addr>().is_ok()
        || matches!(Host::parse(host), Ok(Host::Ipv6(_)));
    is_host && is_escaped(user) && !port.starts_with('+') && port.parse::<u16>().is_ok()
}

fn is_escaped(text: &str) -> bool {
    const BARE: [bool; 256] = alphanumeric_or(b"-._~!$&'()*+,;=:@/?#");
    let is_allowed = |(at, character): (usize, char)| match character {
        '%' => text.get(at + 1..at + 3).is_some_and(|hex| hex.bytes().all(|byte| byte.is_ascii_hexdigit())),
        _ if character.is_ascii() => BARE[character as usize],
        _ => !character.is_whitespace() && !character.is_control(),
    };
    is_all(&BARE, text) || text.char_indices().all(is_allowed)
}

/// The number of labels, if the text is a domain name.
pub(super) fn is_domain(text: &str) -> Option<usize> {
    const NAME: [bool; 256] = alphanumeric_or(b"-._");
    if !is_all(&NAME, text) {
        let is_wide = !text.is_ascii() && !text.contains(['%', ':']);
        return match is_wide.then(|| Host::parse(text))? {
            Ok(Host::Domain(ascii)) if ascii.is_ascii() => is_domain(&ascii),
            _ => None,
        };
    }
    let (mut labels, mut last) = (0, &b""[..]);
    for label in text.as_bytes().split(|&byte| byte == b'.') {
        if !(1..=63).contains(&label.len()) || label.starts_with(b"-") || label.ends_with(b"-") {
            return None;
        }
        (labels, last) = (labels + 1, label);
    }
    (text.len() <= 253 && !last.iter().all(u8::is_ascii_digit)).then_some(labels)
}
