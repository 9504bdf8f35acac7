use super::{SemanticType, is_three_quarters, listed};
use crate::docs::FunctionDoc;

pub static TYPE: SemanticType = SemanticType {
    name: "boolean",
    doc: FunctionDoc::new(
        "is_boolean",
        "Whether the value is `true`, `false`, `yes`, `no`, `t`, `f`, `y`, `n`, `1` or `0`, in any case. \
         A column is detected by its words, or by having both letters; `0` and `1` alone are numbers.",
        ("is_boolean('Yes')", "true"),
    ),
    lengths: 1..=5,
    starts: |first| b"tfyn01".contains(&first.to_ascii_lowercase()),
    needs: None,
    forms: 4,
    form: |text| listed(&[&["true", "false", "yes", "no"], &["t", "y"], &["f", "n"], &["0", "1"]], text),
    detect: |forms, rows| {
        let [words, true_letters, false_letters, _] = forms[..] else { return false };
        is_three_quarters(forms.iter().sum(), rows) && (words > 0 || true_letters.min(false_letters) > 0)
    },
};
