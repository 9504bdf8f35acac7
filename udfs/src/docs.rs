//! The documentation of a function, from which its help and the reference are made.

use datafusion_expr::{DocSection, Documentation};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FunctionDoc {
    pub name: &'static str,
    /// The names of the constants that may follow the value, `x`.
    pub options: &'static [&'static str],
    /// How many of the options must be given.
    pub required: usize,
    pub description: &'static str,
    /// An expression and its result. An aggregate's is followed by `OF` and the values of `x`.
    pub example: (&'static str, &'static str),
}

impl FunctionDoc {
    /// For a function of one value.
    pub(crate) const fn new(
        name: &'static str,
        description: &'static str,
        example: (&'static str, &'static str),
    ) -> Self {
        Self { name, options: &[], required: 0, description, example }
    }

    pub(crate) const fn with_options(mut self, options: &'static [&'static str]) -> Self {
        self.options = options;
        self
    }

    /// Such as `date_count(x [, mask, locale])`.
    pub fn syntax(&self) -> String {
        let list = |names: &[&str]| names.iter().map(|name| format!(", {name}")).collect::<String>();
        match self.options.split_at(self.required) {
            (required, []) => format!("{}(x{})", self.name, list(required)),
            (required, optional) => format!("{}(x{} [{}])", self.name, list(required), list(optional)),
        }
    }

    /// The example as a query that runs.
    pub fn example_query(&self) -> String {
        match self.example.0.split_once(" OF ") {
            Some((call, values)) => format!("SELECT {call} FROM (SELECT unnest([{values}]) AS x);"),
            None => format!("SELECT {};", self.example.0),
        }
    }

    pub(crate) fn for_datafusion(&self) -> Documentation {
        let section = DocSection { include: true, label: "Data quality", description: None };
        Documentation::builder(section, self.description, self.syntax())
            .with_sql_example(format!("{}\n-- {}", self.example_query(), self.example.1))
            .build()
    }
}
