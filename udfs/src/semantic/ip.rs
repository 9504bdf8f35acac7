use std::net::{Ipv4Addr, Ipv6Addr};

use super::{SemanticType, by_majority};
use crate::docs::FunctionDoc;

pub static TYPE: SemanticType = SemanticType {
    name: "ip",
    doc: FunctionDoc::new(
        "is_ip",
        "Whether the value is an IPv4 or IPv6 address, with no port, zone, prefix length or leading zeros.",
        ("is_ip('300.1.2.3')", "false"),
    ),
    lengths: 2..=45,
    starts: |first| first.is_ascii_hexdigit() || first == b':',
    needs: None,
    forms: 1,
    form: |text| is_ip(text).then_some(0),
    detect: by_majority,
};

fn is_ip(text: &str) -> bool {
    // The first mark comes within five bytes, and tells which kind this could be.
    match text.bytes().take(5).find(|byte| !byte.is_ascii_hexdigit()) {
        Some(b'.') => text.parse::<Ipv4Addr>().is_ok(),
        Some(b':') => text.parse::<Ipv6Addr>().is_ok(),
        _ => false,
    }
}
