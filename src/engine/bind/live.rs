//! Opens the tables of attached sources, and `query()` and `pipeline()`.

use std::sync::Arc;

use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{self, Ident, Spanned, TableFactor};

use super::Binder;
use super::table_functions::Call;
use super::tables::replace;
use crate::arguments;
use crate::error::Explained;
use crate::job::lock;
use crate::live::{Cell, Native, Remote};
use crate::syntax::NativeText;

impl Binder<'_> {
    /// Does nothing to a factor that is not a table of an attached source.
    pub(super) fn open_attached(&self, factor: &mut TableFactor) -> Result<()> {
        let TableFactor::Table { name, args: None, .. } = factor else { return Ok(()) };
        let Some(source) = self.task.source_of(name) else { return Ok(()) };
        let alias = name.0.last().and_then(|part| part.as_ident()).map(|last| last.value.clone());
        let open = async {
            let located = self.task.locate(source, name).await?.existing()?;
            located.source.table(&located.table).await
        };
        let kept = self.keep_remote(&name.to_string(), name.to_string(), open)?;
        replace(factor, kept, None, &alias.unwrap_or_default());
        Ok(())
    }

    pub(super) fn open_native(&self, factor: &mut TableFactor, mut call: Call) -> Result<()> {
        let (source, collection, text) = match call.function.as_str() {
            "query" => call.positional("source, $$ text $$").map(|[source, text]| (source, None, text))?,
            _ => {
                let [source, collection, text] = call.positional("source, 'collection', $$ [ stages ] $$")?;
                (source, Some(self.text(&collection)?), text)
            }
        };
        let source = match &source {
            ast::Expr::Identifier(name) => self.task.attachment(name)?,
            other => self.task.attachment(&Ident::with_span(other.span(), self.text(other)?))?,
        };
        let params =
            call.options.take("params", "a list of values, such as [1, 'a']", |given| params(given).ok())?;
        call.options.finish()?;
        let query = Native { collection, text: self.native_text(&text)?, params: params.unwrap_or_default() };
        let (shown, key) =
            (format!("{}({})", call.function, source.name()), format!("{}: {query:?}", source.name()));
        let kept = self.keep_remote(&shown, key, source.native(query)).at(text.span())?;
        replace(factor, kept, None, &call.function);
        Ok(())
    }

    /// The text and the parameters of a statement that writes.
    pub fn native_statement(&self, statement: &NativeText) -> Result<(String, Vec<Cell<'static>>)> {
        let given = statement.params.as_ref().map(|given| params(&self.constant(&as_struct(given))?));
        Ok((self.native_text(&statement.text)?, given.transpose()?.unwrap_or_default()))
    }

    /// A variable in quoted text could change what the source reads as its own language.
    fn native_text(&self, text: &ast::Expr) -> Result<String> {
        match text {
            ast::Expr::Value(value) if let ast::Value::DollarQuotedString(quoted) = &value.value => {
                crate::syntax::native_text(&quoted.value).at(value.span)
            }
            _ => plan_err!("the source's own text goes between $$ and $$").at(text.span()),
        }
    }

    fn text(&self, expr: &ast::Expr) -> Result<String> {
        let text = arguments::text(&self.constant(expr)?).map(String::from);
        text.ok_or_else(|| plan_datafusion_err!("{expr} must be a name in single quotes").at(expr.span()))
    }

    /// What the statement has learnt of a source outlives this binder, and is found again by `key`.
    fn keep_remote(
        &self,
        shown: &str,
        key: String,
        open: impl Future<Output = Result<Arc<Remote>>>,
    ) -> Result<String> {
        let known = lock(&self.task.opened).remotes.get(&key).cloned();
        let remote = known.map_or_else(|| self.task.job.wait(open), Ok)?;
        let table = lock(&self.task.opened).remotes.entry(key).or_insert(remote).table()?;
        self.live.borrow_mut().push(Arc::clone(&table));
        Ok(self.keep(shown, table))
    }
}

/// The items of a list, or of the struct that [`as_struct`] made of one.
fn params(given: &ScalarValue) -> Result<Vec<Cell<'static>>> {
    Ok(match Cell::of_scalar(given)? {
        Cell::Record(fields) => fields.into_iter().map(|(_, cell)| cell).collect(),
        Cell::List(items) => items,
        one => vec![one],
    })
}

/// The values of a list must have one type, and those of a struct keep their own.
pub(super) fn as_struct(list: &ast::Expr) -> ast::Expr {
    match list {
        ast::Expr::Array(list) if !list.elem.is_empty() => {
            ast::Expr::Struct { values: list.elem.clone(), fields: Vec::new() }
        }
        other => other.clone(),
    }
}
