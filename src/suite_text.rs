//! Lays out the suites that assay writes, from a profile or from a contract.

use crate::quoting::quoted_name;

/// Names for checks or suites, each different, and each plain enough to need no quotes.
#[derive(Default)]
pub struct Labels(std::collections::HashSet<String>);

impl Labels {
    pub fn make(&mut self, wanted: &str) -> String {
        let wanted = crate::mask::masked_text(wanted).to_lowercase();
        let words: Vec<&str> = wanted
            .split(|character: char| !character.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect();
        let mut label = words.join("_");
        label.truncate(48);
        if quoted_name(&label) != label || ["primary", "foreign"].contains(&label.as_str()) {
            label.insert_str(0, "the_");
        }
        let mut numbered =
            (1..).map(|copy| if copy == 1 { label.clone() } else { format!("{label}_{copy}") });
        numbered.find(|label| self.0.insert(label.clone())).unwrap_or_default()
    }
}

/// A check as it is to be written: its comments, its name and the rest.
pub struct Line {
    pub comments: Vec<String>,
    pub name: String,
    pub rule: String,
}

/// A comment stays on its line, and shows no secret.
pub fn comment(text: &str) -> String {
    format!("-- {}", crate::words::printable(&crate::mask::harmless(text)))
}

/// `on` is all that stands between the suite's name and `CHECKS`.
pub fn suite_text(name: &str, on: &str, lines: &[Line]) -> String {
    let width = lines.iter().map(|line| line.name.len()).max().unwrap_or(0).min(36);
    let mut text = format!("CREATE OR REPLACE SUITE {name} ON {on} CHECKS (\n");
    for (at, Line { comments, name, rule }) in lines.iter().enumerate() {
        comments.iter().for_each(|own| text.push_str(&format!("  {}\n", comment(own))));
        text.push_str(&format!("  {name:width$}  {rule}{}\n", if at + 1 < lines.len() { "," } else { "" }));
    }
    text + ");\n"
}

/// A list in parentheses, on lines of its own if it is long.
pub fn listed(items: &[String]) -> String {
    const WIDTH: usize = 100;
    if items.iter().map(|item| item.len() + 2).sum::<usize>() <= WIDTH * 2 / 3 {
        return format!("({})", items.join(", "));
    }
    let mut lines = vec![String::new()];
    for item in items {
        match lines.last_mut() {
            Some(last) if last.is_empty() => last.push_str(item),
            Some(last) if last.len() + item.len() < WIDTH => last.push_str(&format!(", {item}")),
            _ => lines.push(item.clone()),
        }
    }
    format!("(\n    {}\n  )", lines.join(",\n    "))
}
