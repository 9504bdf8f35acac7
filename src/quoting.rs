//! Names and texts as they must be written in SQL that assay makes, so that they stay what they are.

use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

/// Words that a parser takes for a name in an expression, but not everywhere that a name may stand.
const OWN_WORDS: [&str; 16] = [
    "all", "by", "check", "distinct", "end", "from", "group", "like", "limit", "only", "order", "select",
    "table", "values", "where", "with",
];

/// In single quotes, and with no variable filled in.
pub fn quoted_text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''").replace("${", "$${"))
}

/// In double quotes, unless it needs none.
pub fn quoted_name(name: &str) -> String {
    let is_name = |sql: String| match Parser::new(&GenericDialect)
        .try_with_sql(&sql)
        .and_then(|mut parser| parser.parse_expr())
    {
        Ok(Expr::BinaryOp { left: own, .. } | Expr::InList { expr: own, .. }) => {
            matches!(*own, Expr::Identifier(_))
        }
        _ => false,
    };
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !OWN_WORDS.contains(&name.to_lowercase().as_str())
        && is_name(format!("{name} - 1"))
        && is_name(format!("{name} IN (1)"));
    if is_plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"").replace("${", "$${")) }
}
