use super::{SemanticType, is_three_quarters, listed};
use crate::docs::FunctionDoc;

const WORDS: [&[&str]; 4] = [
    &["male", "female", "man", "woman"],
    &["m"],
    &["f"],
    &["x", "other", "non-binary", "nonbinary", "non binary", "diverse", "intersex", "transgender"],
];

pub static TYPE: SemanticType = SemanticType {
    name: "gender",
    doc: FunctionDoc::new(
        "is_gender",
        "Whether the value is `male`, `female`, `man`, `woman`, `M`, `F`, `X`, `other`, `non-binary`, \
         `diverse`, `intersex` or `transgender`, in any case. A column is detected by the first four \
         words, or by having both `M` and `F`.",
        ("is_gender('Female')", "true"),
    ),
    lengths: 1..=11,
    starts: |first| b"mfwxondit".contains(&first.to_ascii_lowercase()),
    needs: None,
    forms: WORDS.len(),
    form: |text| listed(&WORDS, text),
    detect: |forms, rows| {
        let [words, m, f, _] = forms[..] else { return false };
        is_three_quarters(forms.iter().sum(), rows)
            && (words + m + f) * 2 > rows
            && (words > 0 || m.min(f) > 0)
    },
};
