//! The small numbers that stand for members, projects, servers, actions and models. Zero stands for none.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use sqlx::AnyConnection;
use strum::EnumCount;

use super::{
    segment::Column,
    sql::{Statement, portions},
};

const LABELLED: [Column; 5] =
    [Column::Member, Column::Project, Column::Server, Column::Action, Column::Model];

/// What a writer knows of them.
pub struct Labels {
    /// The checkpoint's `labelling`, as of which these are all that there are.
    pub labelling: i64,
    codes: [HashMap<Box<str>, i64>; Column::COUNT],
    unsaved: Vec<(Column, i64, Box<str>)>,
}

impl Labels {
    pub async fn load(connection: &mut AnyConnection, labelling: i64) -> sqlx::Result<Self> {
        let mut labels = Self { labelling, codes: Default::default(), unsaved: Vec::new() };
        for column in LABELLED {
            let coded = all(connection, column).await?.into_iter().map(String::into_boxed_str).zip(1..);
            labels.codes[column as usize].extend(coded);
        }
        Ok(labels)
    }

    /// A label that has no code gets the next one.
    pub fn code(&mut self, column: Column, label: Option<&str>) -> i64 {
        let (codes, Some(label)) = (&mut self.codes[column as usize], label) else { return 0 };
        codes.get(label).copied().unwrap_or_else(|| {
            let code = codes.len() as i64 + 1;
            codes.insert(label.into(), code);
            self.unsaved.push((column, code, label.into()));
            code
        })
    }

    pub async fn save(&mut self, connection: &mut AnyConnection) -> sqlx::Result<()> {
        for labels in portions(&std::mem::take(&mut self.unsaved)) {
            let mut sql =
                Statement::new(connection, "INSERT INTO activity_labels (dimension, code, label) VALUES ");
            sql.list(labels, |sql, (column, code, label)| {
                sql.bind("(", column.name()).bind(",", *code).bind(",", &**label).push(")");
            });
            sql.query().execute(&mut *connection).await?;
            self.labelling = RandomState::new().hash_one(()).cast_signed();
        }
        Ok(())
    }
}

/// In the order of their codes, from 1.
pub async fn all(connection: &mut AnyConnection, column: Column) -> sqlx::Result<Vec<String>> {
    let labels = sqlx::query_scalar("SELECT label FROM activity_labels WHERE dimension = $1 ORDER BY code");
    labels.bind(column.name()).fetch_all(connection).await
}

/// `None` if no call has ever had this label.
pub async fn find(connection: &mut AnyConnection, column: Column, label: &str) -> sqlx::Result<Option<i64>> {
    let code = sqlx::query_scalar("SELECT code FROM activity_labels WHERE dimension = $1 AND label = $2");
    code.bind(column.name()).bind(label).fetch_optional(connection).await
}

/// Adds to a `SELECT` the label of a row's column, as `member_label` and so on.
pub fn select(sql: &mut Statement, column: Column) {
    let name = column.name();
    sql.push(", (SELECT label FROM activity_labels WHERE dimension = '").push(name);
    sql.push("' AND code = ").push(name).push(") AS ").push(name).push("_label");
}

pub fn select_all(sql: &mut Statement) {
    LABELLED.into_iter().for_each(|column| select(sql, column));
}
