//! Builds a statement from fixed text and bound values, so that no value can become SQL.

use paddock_api::Time;
use sqlx::{
    Any, Arguments, AssertSqlSafe, Executor,
    any::{AnyArguments, AnyRow},
};

pub enum Value {
    Text(Option<String>),
    Integer(Option<i64>),
    Float(f64),
}

/// sqlx's own builder writes `?` for the `Any` driver, which PostgreSQL does not take. Both databases take `$1`.
#[derive(Default)]
pub struct Statement {
    text: String,
    values: Vec<Value>,
}

impl Statement {
    pub fn new(text: &'static str) -> Self {
        Self { text: text.into(), values: Vec::new() }
    }

    /// `text` refers to the values as `$1`, `$2` and so on.
    pub fn with(text: &'static str, values: impl IntoIterator<Item = Value>) -> Self {
        Self { text: text.into(), values: values.into_iter().collect() }
    }

    pub fn push(&mut self, parts: &[&'static str]) -> &mut Self {
        self.text.extend(parts.iter().copied());
        self
    }

    pub fn bind(&mut self, value: impl Into<Value>) -> &mut Self {
        self.values.push(value.into());
        self.text += &format!("${}", self.values.len());
        self
    }

    /// Adds `AND test value`, if there is a value.
    pub fn and(&mut self, test: &'static str, value: Option<impl Into<Value>>) -> &mut Self {
        match value {
            Some(value) => self.push(&[" AND ", test, " "]).bind(value),
            None => self,
        }
    }

    pub fn insert(table: &'static str, columns: impl IntoIterator<Item = (&'static str, Value)>) -> Self {
        let (names, values): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let places: Vec<_> = (1..=values.len()).map(|number| format!("${number}")).collect();
        Self { text: format!("INSERT INTO {table} ({}) VALUES ({})", names.join(", "), places.join(", ")), values }
    }

    /// Returns how many rows it has changed.
    pub async fn execute(self, on: impl Executor<'_, Database = Any>) -> sqlx::Result<u64> {
        Ok(self.query()?.execute(on).await?.rows_affected())
    }

    pub fn query(self) -> sqlx::Result<sqlx::query::Query<'static, Any, AnyArguments>> {
        let mut arguments = AnyArguments::default();
        let added = self.values.into_iter().try_for_each(|value| match value {
            // PostgreSQL refuses text that has a NUL in it.
            Value::Text(text) => arguments.add(text.map(|text| text.replace('\0', ""))),
            Value::Integer(number) => arguments.add(number),
            Value::Float(number) => arguments.add(number),
        });
        added.map_err(sqlx::Error::Encode)?;
        Ok(sqlx::query_with(AssertSqlSafe(self.text), arguments))
    }

    pub async fn rows(self, on: impl Executor<'_, Database = Any>) -> sqlx::Result<Vec<AnyRow>> {
        self.query()?.fetch_all(on).await
    }

    /// Returns the first row, if there is one.
    pub async fn row(self, on: impl Executor<'_, Database = Any>) -> sqlx::Result<Option<AnyRow>> {
        // SQLite commits a statement only once all of its rows have been read.
        Ok(self.rows(on).await?.into_iter().next())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(Some(text.into()))
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Integer(Some(number))
    }
}

impl From<&String> for Value {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<Time> for Value {
    fn from(time: Time) -> Self {
        time.timestamp_millis().into()
    }
}
