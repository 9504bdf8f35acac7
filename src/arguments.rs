//! The `name => value` options of a table function.

use arrow::array::Array;
use assay_udfs::values::{as_text, for_each_text};
use datafusion::common::{DataFusionError, Result, ScalarValue, plan_datafusion_err};
use datafusion::sql::sqlparser::tokenizer::Span;

use crate::error::{Explained, suggest};

#[derive(Debug, Clone)]
pub(crate) struct Argument {
    /// In lower case.
    pub name: String,
    pub value: ScalarValue,
    pub span: Span,
}

/// Each option is taken by name, and [`Arguments::finish`] refuses any that is left.
#[derive(Debug, Default)]
pub(crate) struct Arguments {
    function: String,
    given: Vec<Argument>,
    known: Vec<&'static str>,
}

impl Arguments {
    pub fn new(function: &str, given: Vec<Argument>) -> Self {
        Self { function: function.into(), given, known: Vec::new() }
    }

    /// `wanted` completes "the option must be ...".
    pub fn take<T>(
        &mut self,
        name: &'static str,
        wanted: &str,
        read: impl FnOnce(&ScalarValue) -> Option<T>,
    ) -> Result<Option<T>> {
        self.known.push(name);
        let Some(place) = self.given.iter().position(|argument| argument.name == name) else {
            return Ok(None);
        };
        let Argument { value, span, .. } = self.given.remove(place);
        match read(&value) {
            Some(value) => Ok(Some(value)),
            None => Err(plan_datafusion_err!("`{name}` must be {wanted}, not {value}").at(span)),
        }
    }

    pub fn flag(&mut self, name: &'static str) -> Result<Option<bool>> {
        self.take(name, "true or false", |value| match value {
            ScalarValue::Boolean(flag) => *flag,
            _ => None,
        })
    }

    pub fn count(&mut self, name: &'static str) -> Result<Option<usize>> {
        self.take(name, "a whole number, 0 or more", |value| match value {
            ScalarValue::Int64(Some(count)) => usize::try_from(*count).ok(),
            _ => None,
        })
    }

    /// One of `choices`, as its value.
    pub fn choice<T: Copy>(&mut self, name: &'static str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let words: Vec<String> = choices.iter().map(|(word, _)| format!("'{word}'")).collect();
        self.take(name, &words.join(" or "), |value| {
            let given = text(value)?;
            choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(given)).map(|&(_, choice)| choice)
        })
    }

    /// A list of texts, or one by itself.
    pub fn texts(&mut self, name: &'static str) -> Result<Option<Vec<String>>> {
        self.take(name, "a list of texts, such as ['a', 'b']", texts)
    }

    pub fn finish(self) -> Result<()> {
        self.given.first().map_or(Ok(()), |extra| Err(self.refuse(extra)))
    }

    fn refuse(&self, Argument { name, span, .. }: &Argument) -> DataFusionError {
        if self.known.contains(&name.as_str()) {
            return plan_datafusion_err!("the option `{name}` is given twice").at(*span);
        }
        plan_datafusion_err!("{} has no option `{name}`", self.function).at(*span).help(suggest(
            name,
            "options",
            &self.known,
        ))
    }
}

pub(crate) fn text(value: &ScalarValue) -> Option<&str> {
    value.try_as_str().flatten()
}

pub(crate) fn texts(value: &ScalarValue) -> Option<Vec<String>> {
    let ScalarValue::List(list) = value else {
        return Some(vec![text(value)?.into()]);
    };
    let (items, mut texts) = (as_text(&list.value(0)).ok()?, Vec::with_capacity(list.len()));
    for_each_text(&items, |_, text| texts.push(text.to_owned()));
    Some(texts)
}
