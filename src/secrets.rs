//! Finds passwords and tokens in text that is about to be shown or kept.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Part of the name of an option or a variable that holds a secret.
const SECRET_NAME: &str = "password|passwd|pwd|secret|token|signature|credential|api_?key|access_?key";

/// In each pattern, the last group that matches is the secret.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        r"://[^:/\s']*:((?:[^'\n]|'')+)@".into(),
        r"jdbc:oracle:\w+:[^/@']+/((?:[^'\n]|'')+)@".into(),
        format!(
            r"[?&;:'](?:[\w.-]*(?:{SECRET_NAME})\w*|sig) *= *(?:(\{{(?:[^}}]|\}}\}})*\}})|((?:[^&;'\n]|'')+))"
        ),
        format!(r#"\bVARIABLE\s+"?\w*(?:pass|pw|key|{SECRET_NAME})\w*"?\s*(?:=|TO)\s*'((?:[^']|'')+)"#),
    ];
    patterns.iter().filter_map(|pattern: &String| Regex::new(&format!("(?i){pattern}")).ok()).collect()
});

/// The text with a `*` for each byte of each password or token in a URL, a connection string or
/// `SET VARIABLE`. Places in it stay where they were.
pub fn redacted(text: &str) -> Cow<'_, str> {
    let mask = |found: &Captures| {
        let (mut whole, start) = (found[0].to_owned(), found.get_match().start());
        // A variable's name is no secret, and is what makes a line of history worth keeping.
        let is_variable =
            |secret: &str| secret.starts_with("${") && secret.find('}') == Some(secret.len() - 1);
        if let Some(secret) = found.iter().flatten().last().filter(|secret| !is_variable(secret.as_str())) {
            whole.replace_range(secret.start() - start..secret.end() - start, &"*".repeat(secret.len()));
        }
        whole
    };
    if !text.contains([':', '=']) && !text.contains('\'') {
        return text.into();
    }
    PATTERNS.iter().fold(text.into(), |text: Cow<str>, pattern| match pattern.replace_all(&text, mask) {
        Cow::Owned(masked) => masked.into(),
        Cow::Borrowed(_) => text,
    })
}

pub(crate) fn is_secret_name(name: &str) -> bool {
    SECRET_NAME.split('|').any(|part| name.to_lowercase().contains(part))
}

/// Whether what is sent there stays on this machine. A path is a socket.
pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.starts_with('/')
        || host
            .trim_matches(['[', ']'])
            .parse::<std::net::IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}
