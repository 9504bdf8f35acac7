//! The constants that follow a function's value.

use arrow::array::Array;
use arrow::datatypes::DataType;
use datafusion_common::{DataFusionError, Result, ScalarValue, plan_datafusion_err, plan_err};

use crate::docs::FunctionDoc;
use crate::formats::Locale;
use crate::missing::Placeholders;
use crate::values::{as_text, for_each_text};

/// The options of one call. NULL stands for an option that is not given.
#[derive(Debug)]
pub struct Options<'a> {
    pub doc: &'a FunctionDoc,
    pub values: &'a [ScalarValue],
    /// For a call that lists none of its own.
    pub placeholders: &'a Placeholders,
}

impl Options<'_> {
    pub(crate) fn check_count(doc: &FunctionDoc, arguments: usize) -> Result<()> {
        if (1 + doc.required..=1 + doc.options.len()).contains(&arguments) {
            return Ok(());
        }
        plan_err!("wrong number of arguments; write {}", doc.syntax())
    }

    pub(crate) fn not_constant(doc: &FunctionDoc) -> DataFusionError {
        plan_datafusion_err!("the arguments after x in {} must be constants", doc.syntax())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&ScalarValue> {
        let place = self.doc.options.iter().position(|option| *option == name)?;
        self.values.get(place).filter(|value| !value.is_null())
    }

    pub(crate) fn refuse(&self, name: &str, wanted: &str) -> DataFusionError {
        let given = self.get(name).map_or("NULL".into(), ToString::to_string);
        plan_datafusion_err!("{name} in {} must be {wanted}, not {given}", self.doc.syntax())
    }

    pub(crate) fn text(&self, name: &str) -> Result<Option<&str>> {
        self.read(name, "text", |value| value.try_as_str().flatten())
    }

    pub(crate) fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.read(name, "true or false", |value| match value {
            ScalarValue::Boolean(flag) => *flag,
            _ => None,
        })
    }

    pub(crate) fn count(&self, name: &str, most: u64) -> Result<Option<usize>> {
        self.read(name, &format!("a whole number from 1 to {most}"), |value| {
            match value.cast_to(&DataType::UInt64) {
                Ok(ScalarValue::UInt64(Some(count @ 1..)))
                    if value.data_type().is_integer() && count <= most =>
                {
                    Some(count as usize)
                }
                _ => None,
            }
        })
    }

    pub(crate) fn locale(&self) -> Result<&'static Locale> {
        Locale::named(self.text("locale")?.unwrap_or("en"))
    }

    pub(crate) fn placeholders(&self) -> Result<Placeholders> {
        let listed = self.read("placeholders", "a list of texts", |value| {
            let ScalarValue::List(list) = value else { return None };
            let (texts, mut words) = (as_text(&list.value(0)).ok()?, Vec::with_capacity(list.len()));
            for_each_text(&texts, |_, word| words.push(word));
            Some(Placeholders::new(words))
        })?;
        Ok(listed.unwrap_or_else(|| self.placeholders.clone()))
    }

    pub(crate) fn read<'a, T>(
        &'a self,
        name: &str,
        wanted: &str,
        convert: impl FnOnce(&'a ScalarValue) -> Option<T>,
    ) -> Result<Option<T>> {
        self.get(name).map(|value| convert(value).ok_or_else(|| self.refuse(name, wanted))).transpose()
    }
}
