//! A part of a contract's YAML.

use serde_json::Value;

use crate::quoting::quoted_text;

#[derive(Clone, Copy)]
pub struct Node<'a>(pub &'a Value);

impl<'a> Node<'a> {
    /// A key with no value is as good as none.
    pub fn get(self, key: &str) -> Option<Self> {
        self.0.get(key).filter(|value| !value.is_null()).map(Self)
    }

    pub fn keys(self) -> impl Iterator<Item = &'a str> {
        self.0.as_object().into_iter().flatten().map(|(key, _)| key.as_str())
    }

    /// Of a text, a number or a boolean.
    pub fn spelling(self) -> Option<String> {
        match self.0 {
            Value::String(text) => Some(text.clone()),
            Value::Number(_) | Value::Bool(_) => Some(self.0.to_string()),
            _ => None,
        }
    }

    pub fn text(self, key: &str) -> Option<String> {
        self.get(key)?.spelling()
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        self.0.as_array().into_iter().flatten().map(Self)
    }

    /// A list, or one text alone.
    pub fn texts(self, key: &str) -> Vec<String> {
        self.get(key)
            .into_iter()
            .flat_map(|own| own.items().chain([own]))
            .filter_map(Self::spelling)
            .collect()
    }

    pub fn physical_name(self) -> Option<String> {
        self.text("physicalName").or_else(|| self.text("name"))
    }

    /// The entry of a list that goes by a name or an id.
    pub fn child(self, list: &str, name: &str) -> Option<Self> {
        let by = |key| self.get(list)?.items().find(|item| item.text(key).as_deref() == Some(name));
        by("name").or_else(|| by("id")).or_else(|| by("physicalName"))
    }

    /// As SQL.
    pub fn literal(self) -> Option<String> {
        if self.0.is_string() { self.0.as_str().map(quoted_text) } else { self.spelling() }
    }

    /// As SQL. People put numbers in quotes too.
    pub fn number(self) -> Option<String> {
        self.spelling().filter(|text| self.0.is_number() || assay_udfs::formats::is_plain_number(text))
    }
}
