use std::net::{Ipv4Addr, Ipv6Addr};

use email_address::EmailAddress;

use super::url::is_domain;
use super::{SemanticType, by_majority};
use crate::docs::FunctionDoc;

pub static TYPE: SemanticType = SemanticType {
    name: "email",
    doc: FunctionDoc::new(
        "is_email",
        "Whether the value is one email address, in any script, with no display name. Unlike the \
         standard, it wants a dot in the domain.",
        ("is_email('ada@example.com')", "true"),
    ),
    lengths: 5..=254,
    starts: |first| first != b'@',
    needs: Some(b'@'),
    forms: 1,
    form: |text| is_email(text).then_some(0),
    detect: by_majority,
};

fn is_email(text: &str) -> bool {
    let Some(at) = memchr::memrchr(b'@', text.as_bytes()) else {
        return false;
    };
    let (local, domain) = (&text[..at], &text[at + 1..]);
    if let Some(address) = domain.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        let is_address = match address.strip_prefix("IPv6:") {
            Some(address) => address.parse::<Ipv6Addr>().is_ok(),
            None => address.parse::<Ipv4Addr>().is_ok(),
        };
        return is_address && EmailAddress::is_valid_local_part(local);
    }
    is_domain(domain).is_some_and(|labels| labels > 1) && EmailAddress::is_valid_local_part(local)
}
