//! What a path in a lake says: which parts name the dataset, and which only a partition, a date or a file of it.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::Format;

/// Names that writers give to the parts of any table.
const PART_WORDS: [&str; 9] = ["part", "data", "file", "chunk", "batch", "shard", "output", "run", "copy"];
const SEPARATORS: [char; 4] = ['_', '-', ' ', '.'];

/// The month, day or hour that a path names, as in `day=2027-01-02/`, `2027/01/02/07/` or `orders_20270102.csv`.
pub fn date_in_path(path: &str) -> Option<String> {
    static PATTERNS: LazyLock<Option<(Regex, Regex)>> = LazyLock::new(|| {
        let year = r"(?i)(?:^|[^0-9a-z]|[g-z])((?:19|20)[0-9]{2})";
        let parted = r"(?:[-_/.]|/month=)([0-9]{1,2})(?:[-_/.]|/day=)([0-9]{1,2})";
        let packed = r"([0-9]{2})([0-9]{2})(?:[0-2][0-9](?:[0-5][0-9]){0,2})?";
        let hour = r"(?:/(?:hour=|hr=)?([0-9]{1,2})/|[^0-9a-su-z]|$)";
        let day = Regex::new(&format!("{year}(?:{parted}|{packed}){hour}")).ok()?;
        Some((
            day,
            Regex::new(&format!(r"{year}(?:[-_/]([0-9]{{2}})|/month=([0-9]{{1,2}}))(?:/|\.[a-z])")).ok()?,
        ))
    });
    let (days, months) = PATTERNS.as_ref()?;
    let number = |found: Option<regex::Match>| found?.as_str().parse::<i8>().ok();
    let day = days.captures_iter(path).find_map(|found| {
        let part = |at: usize| number(found.get(at).or(found.get(at + 2)));
        let day = jiff::civil::Date::new(found[1].parse().ok()?, part(2)?, part(3)?).ok()?;
        Some(match part(6).filter(|hour| *hour < 24) {
            Some(hour) => day.at(hour, 0, 0, 0).to_string(),
            None => day.to_string(),
        })
    });
    day.or_else(|| {
        let found = months.captures(path)?;
        let month = number(found.get(2).or(found.get(3))).filter(|month| (1..=12).contains(month))?;
        Some(format!("{}-{month:02}", &found[1]))
    })
}

/// A path's folder above its partitions, and the rest. A date higher up, as in `2027-01-02/orders/`,
/// makes the folder a pattern, and the rest then begins at that date.
pub(super) fn split(path: &str) -> (String, &str) {
    let mut folders: Vec<&str> = path.split('/').collect();
    folders.pop();
    while folders.pop_if(|folder| is_partition(folder)).is_some() {}
    let is_dated = date_in_path(&format!("{}/", folders.join("/"))).is_some();
    let pattern = |folder: &&str| match folder {
        _ if is_dated && is_partition(folder) => "*".into(),
        _ if is_dated && date_in_path(folder).is_some() => wildcard(folder, &stem_family(folder)),
        _ => (*folder).to_owned(),
    };
    let patterns: Vec<String> = folders.iter().map(pattern).collect();
    let fixed = folders.iter().zip(&patterns).take_while(|(folder, pattern)| folder == pattern);
    (patterns.join("/"), &path[fixed.map(|(folder, _)| folder.len() + 1).sum::<usize>()..])
}

/// A pattern for names such as `name`, which have `family` in common.
pub(super) fn wildcard(name: &str, family: &str) -> String {
    format!("{}{family}*", if name.starts_with(family) { "" } else { "*" })
}

/// Such as `country=NL`, `2027-01-02` or `07`.
pub(super) fn is_partition(folder: &str) -> bool {
    let is_serial = |byte: u8| byte.is_ascii_digit() || b"-_.:TZ ".contains(&byte);
    folder.contains('=')
        || folder.starts_with(|first: char| first.is_ascii_digit()) && folder.bytes().all(is_serial)
}

/// Where a file's known extension begins.
pub(super) fn stem_length(file: &str) -> Option<usize> {
    let extension =
        Format::extension(Path::new(file)).filter(|_| Format::by_extension(Path::new(file)).is_some());
    file.to_ascii_lowercase().rfind(&format!(".{}", extension?))
}

/// A file's name without what differs between the files of one dataset: `orders` for `orders_2027-01-02.csv`.
/// It is empty for a name that any table's files may have.
pub(super) fn family(below: &str) -> String {
    let (is_in_partition, file) = below.rsplit_once('/').map_or((false, below), |(_, file)| (true, file));
    let name = stem_family(&file[..stem_length(file).unwrap_or(file.len())]);
    let unnumbered = name.trim_end_matches(|last: char| last.is_ascii_digit());
    match PART_WORDS.contains(&unnumbered.to_lowercase().as_str()) {
        true => String::new(),
        false if is_in_partition => unnumbered.into(),
        false => name,
    }
}

fn stem_family(stem: &str) -> String {
    // UUIDs, Trino's query ids, and Parquet's codecs.
    static VARYING: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let uuid = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}";
        Regex::new(&format!(
            r"(?i){uuid}|^[0-9]{{8}}_[0-9]{{6}}_[0-9]{{5}}_\w{{5}}|\.(snappy|zstd|gz|gzip|lz4)$"
        ))
        .ok()
    });
    let stem = VARYING.as_ref().map_or(stem.into(), |varying| varying.replace_all(stem, "-0"));
    let digits = |word: &str| word.bytes().filter(u8::is_ascii_digit).count();
    let is_random = |word: &str| word.len() >= 8 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_serial = |word: &str| digits(word) == word.len() || digits(word) >= 3 || is_random(word);
    // `orders` in `orders20270102`
    let letters = |word: &str| {
        let letters = word.trim_end_matches(|last: char| last.is_ascii_digit());
        if digits(letters) == 0 && letters.len() > 1 && !is_random(word) {
            letters.to_owned()
        } else {
            String::new()
        }
    };
    let mut name = String::new();
    for word in stem.split_inclusive(SEPARATORS) {
        let bare = word.trim_end_matches(SEPARATORS);
        name.push_str(&if is_serial(bare) { letters(bare) } else { word.into() });
        // A date may come first, as in `2027-01-02_orders.csv`.
        if is_serial(bare) && !name.is_empty() {
            break;
        }
    }
    name.trim_end_matches(SEPARATORS).into()
}
