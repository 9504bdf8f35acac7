//! `COLUMNS`, which is judged from the schema alone.

use arrow::datatypes::{DataType, Fields, TimeUnit};
use datafusion::common::Result;
use datafusion::sql::sqlparser::ast::{self, ExactNumberInfo, Ident};

use super::Bind;
use crate::error::{Explained, did_you_mean};
use crate::sources::is_error_column;
use crate::types::sql_name;
use crate::words::same_but_for_case;

/// What is wrong with the table's columns, one entry for each.
pub fn problems(
    wanted: &[(Ident, Option<ast::DataType>)],
    only: bool,
    fields: &Fields,
    binder: &dyn Bind,
) -> Result<Vec<String>> {
    let (mut problems, mut is_wanted) = (Vec::new(), vec![false; fields.len()]);
    for (name, stated) in wanted {
        let in_any_case = || {
            fields
                .iter()
                .position(|field| name.quote_style.is_none() && same_but_for_case(field.name(), &name.value))
        };
        let Some(place) = fields.find(&name.value).map(|(place, _)| place).or_else(in_any_case) else {
            let near = did_you_mean(&name.value, fields.iter().map(|field| field.name()));
            problems.push(format!(
                "{} is absent{}",
                name.value,
                near.map_or(String::new(), |near| format!(" ({near})"))
            ));
            continue;
        };
        is_wanted[place] = true;
        let found = fields[place].data_type();
        if let Some(stated) = stated
            && !is_of_type(found, stated, binder).at(name.span)?
        {
            problems.push(format!("{} is {}, not {stated}", name.value, sql_name(found)));
        }
    }
    let others = fields.iter().zip(is_wanted).filter(|(field, is_wanted)| {
        only && !is_wanted && !is_error_column(field) && field.name() != crate::plans::ROW_NUMBER
    });
    problems.extend(others.map(|(field, _)| format!("{} is not among the columns", field.name())));
    Ok(problems)
}

/// Types are the same if their SQL names are, so encodings and time units do not matter.
fn is_of_type(found: &DataType, stated: &ast::DataType, binder: &dyn Bind) -> Result<bool> {
    Ok(match stated {
        ast::DataType::Decimal(ExactNumberInfo::None) | ast::DataType::Numeric(ExactNumberInfo::None) => {
            found.is_decimal()
        }
        ast::DataType::Custom(name, _) if let Some(is_of_family) = family(&name.to_string(), found) => {
            is_of_family
        }
        _ => sql_name(found) == sql_name(&binder.data_type(stated)?),
    })
}

/// `None` if the name is not that of a family of types.
fn family(name: &str, found: &DataType) -> Option<bool> {
    let shown = sql_name(found);
    Some(match name.to_uppercase().as_str() {
        "NUMBER" => found.is_numeric(),
        "WHOLE" => found.is_integer() || found.is_decimal() && shown.ends_with(",0)"),
        "MOMENT" => ["DATE", "TIMESTAMP", "TIMESTAMPTZ"].contains(&shown.as_str()),
        "LIST" => shown.ends_with("[]"),
        "OBJECT" => matches!(found, DataType::Struct(_) | DataType::Map(..)),
        _ => return None,
    })
}

/// The type that is stated, or for a family, one of its members.
pub fn usual_type(stated: &ast::DataType, binder: &dyn Bind) -> Option<DataType> {
    let (list, moment) =
        (DataType::new_list(DataType::Null, true), DataType::Timestamp(TimeUnit::Microsecond, None));
    let members = [DataType::Float64, DataType::Int64, moment, list, DataType::Struct(Fields::empty())];
    binder
        .data_type(stated)
        .ok()
        .or_else(|| members.into_iter().find(|member| family(&stated.to_string(), member) == Some(true)))
}
