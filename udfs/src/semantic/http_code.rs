use super::{SemanticType, is_three_quarters};
use crate::docs::FunctionDoc;

pub static TYPE: SemanticType = SemanticType {
    name: "http_code",
    doc: FunctionDoc::new(
        "is_http_code",
        "Whether the value is a registered HTTP status code. A column is detected only if it looks \
         like a log: mostly the everyday codes, with `200`, and with one such as `301` or `404` that \
         round amounts do not have.",
        ("is_http_code(404)", "true"),
    ),
    lengths: 3..=3,
    starts: |first| matches!(first, b'1'..=b'5'),
    needs: None,
    forms: 4,
    form: |text| match text.parse::<u16>().ok()? {
        200 => Some(0),
        301 | 302 | 304 | 307 | 308 | 401 | 403 | 404 | 409 | 422 | 429 | 502..=504 => Some(1),
        201 | 202 | 204 | 206 | 400 | 500 => Some(2),
        100..=103
        | 200..=208
        | 226
        | 300..=305
        | 400..=418
        | 421..=426
        | 428
        | 431
        | 451
        | 500..=508
        | 510
        | 511 => Some(3),
        _ => None,
    },
    detect: |forms, rows| {
        let [ok, telling, everyday, _] = forms[..] else { return false };
        is_three_quarters(ok + telling + everyday, rows) && ok > 0 && telling > 0
    },
};
