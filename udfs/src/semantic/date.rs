use super::{SemanticType, by_majority};
use crate::docs::FunctionDoc;
use crate::formats::Moment;

pub static TYPE: SemanticType = SemanticType {
    name: "date",
    doc: FunctionDoc::new(
        "is_date",
        "Whether the value is a day that exists, written as `2024-01-31`, `2024/1/31`, `31.01.2024`, \
         `31/01/2024`, `01/31/2024`, `31 Jan 2024` or `January 31, 2024`, with or without a time and \
         an offset. That is wider than RFC 3339, but for leap seconds and fractions past nine digits, \
         which are refused. For one spelling only, give `date_count` a mask.",
        ("is_date('2021-02-30')", "false"),
    ),
    lengths: 8..=48,
    starts: |first| first.is_ascii_digit() || b"jfmasond".contains(&first.to_ascii_lowercase()),
    needs: None,
    forms: 1,
    form: |text| Moment::is_date(text).then_some(0),
    detect: by_majority,
};
