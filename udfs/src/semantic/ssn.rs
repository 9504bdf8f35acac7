use super::{SemanticType, by_majority};
use crate::docs::FunctionDoc;

pub static TYPE: SemanticType = SemanticType {
    name: "ssn",
    doc: FunctionDoc::new(
        "is_ssn",
        "Whether the value is a US Social Security number that can be issued, as `123-45-6789`, with \
         spaces, or as nine digits. The area is not 000, 666 or above 899, and no part is all zeros. \
         A column of bare digits is not detected.",
        ("is_ssn('000-12-3456')", "false"),
    ),
    lengths: 9..=11,
    starts: |first| matches!(first, b'0'..=b'8'),
    needs: None,
    forms: 2,
    form,
    detect: by_majority,
};

fn form(text: &str) -> Option<usize> {
    let (digits, form) = match *text.as_bytes() {
        [a, b, c, mark @ (b'-' | b' '), d, e, again, f, g, h, i] if mark == again => {
            ([a, b, c, d, e, f, g, h, i], 0)
        }
        _ => (text.as_bytes().try_into().ok()?, 1),
    };
    let (area, group, serial) = (&digits[..3], &digits[3..5], &digits[5..]);
    let is_issued = area != b"000" && area != b"666" && group != b"00" && serial != b"0000";
    (digits.iter().all(u8::is_ascii_digit) && is_issued).then_some(form)
}
