//! Number formats, date masks and semantic tests, each on values that fit and values that nearly do.

use assay_udfs::formats::{DateMask, Locale, Moment, NumberFormat};
use assay_udfs::semantic::SemanticType;

/// Values are separated by ` | `.
fn check(what: &str, test: impl Fn(&str) -> bool, good: &str, bad: &str) {
    good.split(" | ").for_each(|value| assert!(test(value), "{what} should take {value:?}"));
    bad.split(" | ").for_each(|value| assert!(!test(value), "{what} should refuse {value:?}"));
}

#[test]
fn number_formats() {
    for (format, locale, good, bad) in [
        (
            "#,##0.00",
            "en",
            "1,234.50 | -1,234,567.8 | 1234.5 | 7 | .5",
            "1,23.50 | 1234,567 | ,123 | 1,234, | 1.234,50 | 12abc |  1 | - | ",
        ),
        ("#,##0.00", "de_DE", "1.234,50 | 0,5", "1,234.50 | 1.5"),
        ("#,##0.00", "fr", "1 234,50 | 1\u{202F}234,50 | 1\u{A0}234", "1.234,50"),
        ("#,##0", "de-CH", "1'234 | 1’234", "1.5"),
        ("#,##,##0", "en-IN", "12,34,567 | 1,234", "1,234,567"),
        ("$#,##0.00;($#)", "en", "$5.00 | ($1,000.00)", "5.00 | -$5.00 | ($5"),
        ("0.0%", "en", "12.5% | -3%", "12.5"),
        ("0.00E0", "en", "1.25E-3 | 1.25", "1.25E | E3"),
        ("0' items'", "en", "3 items", "3 | 3.5 items"),
    ] {
        let parsed = NumberFormat::new(format, Locale::named(locale).unwrap()).unwrap();
        check(format, |text| parsed.matches(text), good, bad);
    }
    for format in ["", "abc", "#.##0,00", "0;0;0", "0'", "#,.0"] {
        assert!(NumberFormat::new(format, Locale::named("en").unwrap()).is_err(), "{format}");
    }
}

#[test]
fn date_masks() {
    for (mask, locale, good, bad) in [
        (
            "yyyy-MM-dd",
            "en",
            "2024-02-29 | 0001-01-01",
            "2023-02-29 | 2024-2-9 | 2024-02-29x | 24-02-29 | 2024-13-01 | 0000-00-00",
        ),
        ("d/M/yy", "en", "1/2/24 | 31/12/99", "31/4/24 | 1/2/2024"),
        ("yyyyMMddHHmm", "en", "202401312359", "202401312400 | 2024013123"),
        ("d MMMM yyyy", "de", "1 März 2024 | 1 MÄRZ 2024", "1 March 2024 | 31 Juni 2024"),
        ("d. MMMM yyyy", "cs", "1. června 2024 | 31. července 2024 | 1. červenec 2024", "31. června 2024"),
        ("dd MMM yyyy", "fr", "01 févr. 2024 | 01 févr 2024", "01 feb 2024"),
        ("EEE, d MMM yyyy", "en", "Sat, 2 Jan 2027 | Saturday, 2 Jan 2027", "Sun, 2 Jan 2027"),
        (
            "yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
            "en",
            "2024-01-31T09:05:59.123+02:00 | 2024-01-31T09:05:59.123Z",
            "2024-01-31T09:05:59.12Z",
        ),
        ("h:mm a z", "en", "9:05 PM EST | 12:00 am UTC", "13:05 PM EST | 9:05 EST"),
        ("yyyy-DDD", "en", "2024-366", "2023-366"),
        ("yyyy年M月d日", "ja", "2024年1月31日", "2024年2月31日"),
    ] {
        let parsed = DateMask::new(mask, Locale::named(locale).unwrap()).unwrap();
        check(mask, |text| parsed.matches(text), good, bad);
    }
    for mask in ["YYYY-MM-DD", "yyyy-MM-ddTHH", "'at", "--"] {
        assert!(DateMask::new(mask, Locale::named("en").unwrap()).is_err(), "{mask}");
    }
}

#[test]
fn dates_with_no_mask() {
    let good = "2024-01-31 | 2024/1/31 | 31.01.2024 | 31/01/2024 | 1/31/2024 | 1-31-2024 | 31 Jan 2024 | 31-JAN-2024 | January 31, 2024 | Sept 3, 2024 \
        | 2024-01-31T09:05:59.25+02:00 | 2024-01-31 09:05 | 1/31/2024 9:05 PM | Jan 31, 2024, 9:05 pm | 9999-12-31 23:59:59 UTC";
    check(
        "is_date",
        Moment::is_date,
        good,
        "20240131 | 2024-1-31 | 13/13/2024 | 1/2/24 | 01.31.2024 | 2024-01-31 24:00 | 2024-01-31  | 1.0.100.18 | March | 123-45-6789",
    );
}

#[test]
fn semantic_tests() {
    for (name, good, bad) in [
        (
            "ssn",
            "123-45-6789 | 123 45 6789 | 123456789",
            "000-45-6789 | 666-45-6789 | 900-45-6789 | 123-00-6789 | 123-45-0000 | 123-45 6789 | 12345678x",
        ),
        (
            "email",
            "a.b+c@example.com | zoë@exämple.org | \"a b\"@example.com",
            "a@b | a..b@example.com | a b@example.com | a@-x.com | A <a@example.com> | a@example.com. | a@b@example.com",
        ),
        (
            "credit_card",
            "4111111111111111 | 5500-0000-0000-0004 | 3400 000000 00009",
            "4111111111111112 | 411111111111116 | 0000000000000000 | 490154203237518 | 4111--111111111111",
        ),
        ("ip", "10.0.0.1 | ::1 | 2001:db8::7", "256.0.0.1 | 10.0.0 | 010.0.0.1 | 10.0.0.1:80 | 12:30:45"),
        ("http_code", "200 | 418 | 511", "199 | 299 | 600 | +20"),
        (
            "url",
            "https://example.com | http://u:p@localhost:8080/a?b=%20#c | ftp://[::1]/",
            "example.com | https:// | http:/example.com | https://exa mple.com | http://a.com/%zz | http://a.com:99999 | mailto:a@example.com",
        ),
        ("gender", "F | male | Non-Binary", "O | ?? | mal"),
        ("boolean", "TRUE | n | 0", "2 | maybe | tru"),
    ] {
        check(name, |text| SemanticType::named(name).unwrap().conforms(text), good, bad);
    }
}
