use super::{SemanticType, by_majority};
use crate::docs::FunctionDoc;

pub static TYPE: SemanticType = SemanticType {
    name: "credit_card",
    doc: FunctionDoc::new(
        "is_credit_card",
        "Whether the value is a payment card number: a network's prefix and length, and a right Luhn \
         digit. Single spaces or hyphens may stand between digits.",
        ("is_credit_card('4111 1111 1111 1111')", "true"),
    ),
    lengths: 12..=23,
    starts: |first| matches!(first, b'2'..=b'6'),
    needs: None,
    forms: 1,
    form: |text| is_card(text.as_bytes()).then_some(0),
    detect: by_majority,
};

const DOUBLED: [u32; 10] = [0, 2, 4, 6, 8, 1, 3, 5, 7, 9];

#[inline]
pub fn has_luhn_digit(number: u64) -> bool {
    let of_two = |digits: u32| digits % 10 + DOUBLED[(digits / 10) as usize];
    let fours: [u32; 5] = std::array::from_fn(|at| (number / 10_000_u64.pow(at as u32) % 10_000) as u32);
    fours.iter().map(|four| of_two(four % 100) + of_two(four / 100)).sum::<u32>().is_multiple_of(10)
}

fn is_card(text: &[u8]) -> bool {
    let (mut length, mut prefix, mut after_digit) = (0, 0, false);
    // Which digits are doubled depends on the length, so both sums are kept and swapped.
    let (mut sum, mut other_sum) = (0, 0);
    for &byte in text {
        if byte.is_ascii_digit() {
            let digit = u32::from(byte - b'0');
            (sum, other_sum) = (other_sum + digit, sum + DOUBLED[digit as usize]);
            prefix = if length < 4 { prefix * 10 + digit } else { prefix };
            length += 1;
        } else if !after_digit || !matches!(byte, b' ' | b'-') {
            return false;
        }
        after_digit = byte.is_ascii_digit();
    }
    after_digit && sum % 10 == 0 && is_issued(prefix, length)
}

fn is_issued(first_four: u32, length: usize) -> bool {
    match first_four {
        4000..=4999 => matches!(length, 13 | 16 | 19), // Visa
        5100..=5599 | 2221..=2720 => length == 16,     // Mastercard
        3400..=3499 | 3700..=3799 => length == 15,     // American Express
        3000..=3059 | 3095 | 3600..=3699 | 3800..=3999 => matches!(length, 14 | 16..=19), // Diners Club
        3528..=3589 | 2200..=2204 => matches!(length, 16..=19), // JCB, Mir
        5018 | 5020 | 5038 | 5893 | 6304 | 6759 | 6761..=6763 => matches!(length, 12..=19), // Maestro
        5000..=5099 | 5600..=6999 => matches!(length, 16..=19), // Discover, UnionPay, RuPay and others
        _ => false,
    }
}
