//! What a column's name says of it, which its values cannot: whom else a value may belong to.

const PLACE_WORDS: &str =
    "addr street road house city town suburb locality zip postcode postal state province county country";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Role {
    /// A part of an address, which a household shares.
    Place,
    /// A whole or a first name, which tells the members of a household apart.
    Name,
    Email,
    #[default]
    Other,
}

impl Role {
    pub fn of(column: &str) -> Self {
        let spaced = column
            .chars()
            .flat_map(|letter| letter.is_uppercase().then_some(' ').into_iter().chain([letter]));
        let (whole, spaced) = (column.to_lowercase(), String::from_iter(spaced).to_lowercase());
        let words =
            || [&whole, &spaced].into_iter().flat_map(|name| name.split(|sign: char| !sign.is_alphabetic()));
        let has = |starts: &str| words().any(|word| starts.split(' ').any(|start| word.starts_with(start)));
        match () {
            () if whole.contains("mail") && !has("mailing") => Self::Email,
            () if has(PLACE_WORDS) && !has("ip web") => Self::Place,
            () if has("name firstname given forename fullname") && !has("last family middle nick") => {
                Self::Name
            }
            () => Self::Other,
        }
    }
}
