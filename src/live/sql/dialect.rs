//! How each database spells names, values and types.

use arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::dialect::{
    self, GenericDialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect,
};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::error::Source;
use crate::live::values::Hex;
use crate::live::{Cell, TableName};

/// The dates that every database writes alike: the years 1 to 9999.
const PLAIN_DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;
/// A number with no more digits than this survives being a float.
const FLOAT_DIGITS: usize = 15;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dialect {
    Postgres,
    MySql,
    Sqlite,
    /// Any database behind ODBC, with the quote for its names. Only what all of them agree on is sent.
    #[cfg_attr(not(feature = "odbc"), expect(dead_code))]
    Odbc(char),
}

impl Dialect {
    pub fn quote(self, name: &str) -> String {
        let quote = match self {
            Self::MySql => '`',
            Self::Odbc(quote) => quote,
            Self::Postgres | Self::Sqlite => '"',
        };
        format!("{quote}{}{quote}", name.replace(quote, &format!("{quote}{quote}")))
    }

    pub fn table(self, name: &TableName) -> String {
        name.schema.iter().chain([&name.name]).map(|part| self.quote(part)).collect::<Vec<_>>().join(".")
    }

    /// A query, with its parameters, for the other tables that a `DELETE` from this one changes.
    pub fn dependents(self, name: &TableName) -> Option<(&'static str, Vec<String>)> {
        Some(match self {
            Self::Postgres => (
                "SELECT conrelid::regclass::text FROM pg_catalog.pg_constraint
                 WHERE confrelid = $1::text::regclass AND confdeltype IN ('c', 'n', 'd') AND conrelid <> confrelid",
                vec![self.table(name)],
            ),
            Self::MySql => (
                "SELECT table_name FROM information_schema.referential_constraints
                 WHERE unique_constraint_schema = ? AND referenced_table_name = ?
                 AND delete_rule NOT IN ('RESTRICT', 'NO ACTION') AND table_name <> referenced_table_name",
                vec![name.schema.clone()?, name.name.clone()],
            ),
            Self::Sqlite => (
                "SELECT own.name FROM sqlite_schema own, pragma_foreign_key_list(own.name) link
                 WHERE link.[table] = ? COLLATE NOCASE AND link.on_delete NOT IN ('RESTRICT', 'NO ACTION')
                 AND own.name <> link.[table]",
                vec![name.name.clone()],
            ),
            _ => return None,
        })
    }

    pub(super) fn is_odbc(self) -> bool {
        matches!(self, Self::Odbc(_))
    }

    /// A value as the database will read it back exactly, if there is such a spelling.
    pub(super) fn literal(self, value: &Cell, data_type: &DataType) -> Option<String> {
        let is_short = |plain: String| plain.trim_matches(['-', '0', '.']).len() <= FLOAT_DIGITS;
        let is_plain = |micros: i64| PLAIN_DAYS.contains(&micros.div_euclid(crate::live::values::DAY_MICROS));
        Some(match (self, value) {
            (_, Cell::Int(_)) => value.to_string(),
            (Self::Odbc(_), Cell::Null | Cell::Bool(_)) => return None,
            (_, Cell::Null) => "NULL".into(),
            (_, Cell::Bool(flag)) => if *flag { "(1 = 1)" } else { "(1 = 0)" }.into(),
            (Self::Sqlite, Cell::Decimal { .. }) => value
                .plain_number()
                .filter(|plain| is_short(plain.clone()) && plain.len() <= FLOAT_DIGITS + 2)?,
            (_, Cell::Decimal { scale: ..=30, .. }) => value.to_string(),
            (Self::Postgres, Cell::Float(_)) => format!("'{value}'::{}", self.column_type(data_type)),
            (Self::MySql, Cell::Float(number)) if number.is_finite() => format!("{number:e}"),
            (Self::Sqlite, Cell::Float(number))
                if number.abs() < 1e15 && value.plain_number().is_some_and(is_short) =>
            {
                format!("{number:e}")
            }
            (_, Cell::Text(text)) if text.contains('\0') => return None,
            (Self::Postgres, Cell::Text(text)) => format!("{} COLLATE \"C\"", self.text(text)),
            (Self::MySql, Cell::Text(text)) if text.bytes().all(|byte| byte.is_ascii() && byte != b'\\') => {
                format!("_binary{}", self.text(text))
            }
            (Self::MySql, Cell::Text(text)) => format!("_binary x'{}'", Hex(text.as_bytes())),
            (Self::Sqlite, Cell::Text(text)) => self.text(text),
            (_, Cell::Date(days)) if !PLAIN_DAYS.contains(&(*days).into()) => return None,
            (Self::Sqlite, Cell::Date(_)) => format!("'{value}'"),
            (Self::Odbc(_), Cell::Date(_)) => format!("{{d '{value}'}}"),
            (_, Cell::Date(_)) => format!("DATE '{value}'"),
            // The session's zone is UTC.
            (Self::Postgres | Self::MySql, &(Cell::Timestamp(micros) | Cell::Instant(micros)))
                if is_plain(micros) =>
            {
                format!("TIMESTAMP '{}'", Cell::Timestamp(micros))
            }
            _ => return None,
        })
    }

    /// Text in quotes. For MySQL it must have no backslash.
    pub(super) fn text(self, text: &str) -> String {
        format!("'{}'", text.replace('\'', "''"))
    }

    /// The type for a new column that holds all values of ours.
    pub(super) fn column_type(self, data_type: &DataType) -> String {
        use DataType::*;
        let (is_postgres, is_mysql) = (self == Self::Postgres, self == Self::MySql);
        let name = match data_type {
            Dictionary(_, values) => return self.column_type(values),
            Boolean => "BOOLEAN",
            Int8 | Int16 | UInt8 => "SMALLINT",
            Int32 | UInt16 => "INTEGER",
            Int64 | UInt32 => "BIGINT",
            UInt64 => return self.column_type(&Decimal128(20, 0)),
            Float16 | Float32 if is_postgres => "REAL",
            Float16 | Float32 | Float64 => "DOUBLE PRECISION",
            Decimal32(digits, scale)
            | Decimal64(digits, scale)
            | Decimal128(digits, scale)
            | Decimal256(digits, scale) => {
                let most = match self {
                    Self::Postgres => u8::MAX,
                    Self::MySql if *scale <= 30 => 65,
                    _ => FLOAT_DIGITS as u8,
                };
                if *digits <= most { return format!("DECIMAL({digits},{scale})") } else { "TEXT" }
            }
            Date32 | Date64 => "DATE",
            Timestamp(..) if is_mysql => "DATETIME(6)",
            Timestamp(_, Some(_)) if is_postgres => "TIMESTAMPTZ",
            Timestamp(..) => "TIMESTAMP",
            Time32(_) | Time64(_) | Duration(_) if is_mysql => "TIME(6)",
            Time32(_) | Time64(_) if is_postgres => "TIME",
            Duration(_) | Interval(_) if is_postgres => "INTERVAL",
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => match self {
                Self::Postgres => "BYTEA",
                Self::MySql => "LONGBLOB",
                _ => "BLOB",
            },
            List(item) if is_postgres && !item.data_type().is_nested() => {
                return format!("{}[]", self.column_type(item.data_type()));
            }
            _ if is_mysql => "LONGTEXT CHARACTER SET utf8mb4",
            _ => "TEXT",
        };
        name.into()
    }

    /// In capitals, and past any comments and parentheses.
    #[cfg(feature = "odbc")]
    pub fn first_word(self, sql: &str) -> Option<String> {
        let word = |token| if let Token::Word(word) = token { Some(word.value.to_uppercase()) } else { None };
        Tokenizer::new(&GenericDialect, sql).tokenize().ok()?.into_iter().find_map(word)
    }

    /// A user's statement with no closing semicolon, and with its `?` as the database wants them.
    pub(super) fn one_statement(self, text: &str, params: usize) -> Result<String> {
        let dialect: &dyn dialect::Dialect = match self {
            Self::Postgres => &PostgreSqlDialect {},
            Self::MySql => &MySqlDialect {},
            Self::Sqlite => &SQLiteDialect {},
            Self::Odbc(_) => &GenericDialect,
        };
        let mut tokens = match Tokenizer::new(dialect, text).with_unescape(false).tokenize_with_location() {
            Ok(tokens) => tokens,
            Err(error) if self.is_odbc() => return plan_err!("{error}"),
            // The database knows its own language better, and takes only one statement.
            Err(_) => return Ok(text.into()),
        };
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        let source = Source { name: None, text: text.into() };
        let start = |token: &TokenWithSpan| source.offset(token.span.start.line, token.span.start.column);
        let last = tokens.iter().rposition(|token| token.token != Token::SemiColon);
        let (body, closing) = tokens.split_at(last.map_or(0, |last| last + 1));
        // T-SQL needs no semicolon between statements.
        let ends_transaction =
            |token: &Token| self.is_odbc() && token.to_string().eq_ignore_ascii_case("COMMIT");
        if body.is_empty()
            || body.iter().any(|token| token.token == Token::SemiColon || ends_transaction(&token.token))
        {
            return plan_err!("the text must be one statement");
        }
        let mut sql = text[..closing.first().map_or(text.len(), start)].to_owned();
        let marks: Vec<usize> = body.iter().filter(|token| token.to_string() == "?").map(start).collect();
        // In PostgreSQL, `?` is also an operator.
        if self == Self::Postgres
            && marks.len() == params
            && !body.iter().any(|token| token.to_string() == "$1")
        {
            marks
                .iter()
                .enumerate()
                .rev()
                .for_each(|(at, &mark)| sql.replace_range(mark..=mark, &format!("${}", at + 1)));
        }
        Ok(sql.trim().into())
    }
}
