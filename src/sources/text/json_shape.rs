//! What the values at one place in JSON records could be, and how to build their column.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, NullBufferBuilder, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::Result;
use indexmap::IndexMap;
use jiter::{Jiter, JiterError, Peek};

use super::evidence::{Evidence, Rules};
use super::pieces::changed;
use super::reading::{Column, Reading};
use crate::job::Job;
use crate::limits;

type Keyed<T> = IndexMap<String, T, foldhash::fast::RandomState>;

/// Why a record cannot be read.
pub enum Fault {
    Syntax(JiterError),
    Other(String),
}

impl From<JiterError> for Fault {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

/// A parser at the start of `text`. Python writes `NaN` and `Infinity`, so they are allowed.
pub fn parser(text: &str) -> Jiter<'_> {
    Jiter::new(text.as_bytes()).with_allow_inf_nan()
}

/// A number, `true`, `false` or a whole nested value, as it is written.
#[inline]
fn raw<'a>(json: &mut Jiter, next: Peek, text: &'a str) -> Result<&'a str, JiterError> {
    let start = json.current_index();
    json.known_skip(next)?;
    Ok(&text[start..json.current_index()])
}

/// The place of a key. Records mostly repeat one order, so the place after the last is tried first.
#[inline]
fn place_of<T>(fields: &Keyed<T>, key: &str, expected: usize) -> Option<usize> {
    fields
        .get_index(expected)
        .filter(|(known, _)| *known == key)
        .map(|_| expected)
        .or_else(|| fields.get_index_of(key))
}

#[derive(Debug, Clone, Default)]
pub struct Shape {
    scalars: Evidence,
    /// The members of the objects seen here, each with the number of the last object that had it.
    members: Option<Keyed<(Shape, u64)>>,
    objects: u64,
    items: Option<Box<Shape>>,
}

impl Shape {
    pub fn add(
        &mut self,
        json: &mut Jiter,
        next: Peek,
        text: &str,
        rules: &Rules,
        depth: usize,
    ) -> Result<(), Fault> {
        match next {
            Peek::Object | Peek::Array if depth >= limits::NESTING => {
                return Err(Fault::Other(format!(
                    "the value nests more than {} levels deep",
                    limits::NESTING
                )));
            }
            Peek::Object => self.add_object(json, text, rules, depth)?,
            Peek::Array => {
                let (items, mut next) = (self.items.get_or_insert_default(), json.known_array()?);
                while let Some(item) = next {
                    items.add(json, item, text, rules, depth + 1)?;
                    next = json.array_step()?;
                }
            }
            Peek::Null => json.known_null()?,
            Peek::String => {
                let string = json.known_str()?;
                if !self.scalars.is_settled() {
                    self.scalars.add_word(string, rules);
                }
            }
            _ => self.scalars.add(raw(json, next, text)?, rules),
        }
        Ok(())
    }

    fn add_object(&mut self, json: &mut Jiter, text: &str, rules: &Rules, depth: usize) -> Result<(), Fault> {
        self.objects += 1;
        let (members, mut expected) = (self.members.get_or_insert_default(), 0);
        let mut key = json.known_object()?;
        while let Some(name) = key {
            let place = place_of(members, name, expected)
                .unwrap_or_else(|| members.insert_full(name.into(), Default::default()).0);
            if members.len() > limits::COLUMNS {
                return Err(Fault::Other(format!(
                    "the objects have more than {} different keys",
                    limits::COLUMNS
                )));
            }
            let (shape, last_seen) = &mut members[place];
            if std::mem::replace(last_seen, self.objects) == self.objects {
                return Err(Fault::Other(format!("the key \"{name}\" is in the object twice")));
            }
            let next = json.peek()?;
            shape.add(json, next, text, rules, depth + 1)?;
            (key, expected) = (json.next_key()?, place + 1);
        }
        Ok(())
    }

    pub fn merge(&mut self, other: Self) {
        self.scalars.merge(&other.scalars);
        if let Some(items) = other.items {
            self.items.get_or_insert_default().merge(*items);
        }
        if let Some(members) = other.members {
            let ours = self.members.get_or_insert_default();
            members.into_iter().for_each(|(name, (shape, _))| ours.entry(name).or_default().0.merge(shape));
        }
    }

    /// The number of plain columns under this place.
    pub fn leaves(&self) -> usize {
        let members = self.members.iter().flatten().map(|(_, (shape, _))| shape.leaves());
        members.chain(self.items.iter().map(|items| items.leaves())).sum::<usize>().max(1)
    }

    /// Values that are objects in one record and something else in another stay as JSON text.
    pub fn settle(&self, path: &str, rules: &Rules, job: &Job) -> Plan {
        match (&self.members, &self.items, self.scalars.family()) {
            (None, None, _) => Plan::Scalar(self.scalars.settle(path, rules, None, job)),
            (None, Some(items), None) => Plan::List(Box::new(items.settle(path, rules, job))),
            (Some(members), None, None) if !members.is_empty() => {
                let member = |(name, (shape, _)): (&String, &(Shape, u64))| {
                    let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
                    (name.clone(), shape.settle(&path, rules, job))
                };
                Plan::Object(members.iter().map(member).collect())
            }
            _ => Plan::Scalar(Reading::Text),
        }
    }
}

#[derive(Debug, Clone)]
#[cfg_attr(feature = "cluster", derive(serde::Serialize, serde::Deserialize))]
pub enum Plan {
    Scalar(Reading),
    List(Box<Plan>),
    Object(Keyed<Plan>),
}

impl Plan {
    pub fn data_type(&self) -> DataType {
        match self {
            Self::Scalar(reading) => reading.data_type(),
            Self::List(items) => DataType::List(items.as_item()),
            Self::Object(members) => DataType::Struct(fields(members)),
        }
    }

    fn as_item(&self) -> FieldRef {
        Arc::new(Field::new_list_field(self.data_type(), true))
    }
}

pub fn fields(members: &Keyed<Plan>) -> Fields {
    members.iter().map(|(name, plan)| Field::new(name, plan.data_type(), true)).collect()
}

pub enum Builder<'a> {
    Scalar(Column<'a>),
    List {
        item: FieldRef,
        items: Box<Builder<'a>>,
        lengths: Vec<usize>,
        nulls: NullBufferBuilder,
    },
    /// Each member has the number of rows that it has so far.
    Object {
        fields: Fields,
        members: Keyed<(Builder<'a>, usize)>,
        nulls: NullBufferBuilder,
    },
}

impl<'a> Builder<'a> {
    pub fn new(plan: &Plan, rules: &'a Rules, rows: usize) -> Self {
        let nulls = NullBufferBuilder::new(rows);
        match plan {
            Plan::Scalar(reading) => Self::Scalar(Column::new(*reading, rules, rows)),
            Plan::List(items) => Self::List {
                item: items.as_item(),
                items: Box::new(Self::new(items, rules, rows)),
                lengths: Vec::new(),
                nulls,
            },
            Plan::Object(plans) => {
                let members = plans
                    .iter()
                    .map(|(name, plan)| (name.clone(), (Self::new(plan, rules, rows), 0)))
                    .collect();
                Self::Object { fields: fields(plans), members, nulls }
            }
        }
    }

    pub fn push(&mut self, json: &mut Jiter, next: Peek, text: &str) -> Result<()> {
        match (&mut *self, next) {
            (Self::Scalar(column), Peek::String) => column.push(Some(json.known_str().map_err(changed)?)),
            (Self::Scalar(column), _) if next != Peek::Null => {
                column.push(Some(raw(json, next, text).map_err(changed)?))
            }
            (Self::List { items, lengths, nulls, .. }, Peek::Array) => {
                let (mut next, mut length) = (json.known_array().map_err(changed)?, 0);
                while let Some(item) = next {
                    items.push(json, item, text)?;
                    (next, length) = (json.array_step().map_err(changed)?, length + 1);
                }
                lengths.push(length);
                nulls.append_non_null();
                Ok(())
            }
            (Self::Object { members, nulls, .. }, Peek::Object) => {
                let (mut key, mut expected) = (json.known_object().map_err(changed)?, 0);
                while let Some(name) = key {
                    let place = place_of(members, name, expected);
                    let next = json.peek().map_err(changed)?;
                    match place {
                        Some(place) => {
                            let (member, rows) = &mut members[place];
                            (*rows..nulls.len()).try_for_each(|_| member.push_null())?;
                            member.push(json, next, text)?;
                            (*rows, expected) = (nulls.len() + 1, place + 1);
                        }
                        None => json.known_skip(next).map_err(changed)?,
                    }
                    key = json.next_key().map_err(changed)?;
                }
                nulls.append_non_null();
                Ok(())
            }
            // `null`, or a marker such as "N/A" where the other records have objects or lists.
            _ => json.known_skip(next).map_err(changed).and_then(|()| self.push_null()),
        }
    }

    fn push_null(&mut self) -> Result<()> {
        match self {
            Self::Scalar(column) => column.push(None)?,
            Self::List { lengths, nulls, .. } => {
                lengths.push(0);
                nulls.append_null();
            }
            Self::Object { nulls, .. } => nulls.append_null(),
        }
        Ok(())
    }

    pub fn finish(self) -> Result<ArrayRef> {
        Ok(match self {
            Self::Scalar(column) => column.finish()?,
            Self::List { item, items, lengths, mut nulls } => Arc::new(ListArray::try_new(
                item,
                OffsetBuffer::from_lengths(lengths),
                items.finish()?,
                nulls.finish(),
            )?),
            Self::Object { fields, members, mut nulls } => {
                let total = nulls.len();
                let finish = |(mut member, rows): (Builder, usize)| {
                    (rows..total).try_for_each(|_| member.push_null()).and_then(|()| member.finish())
                };
                let columns = members.into_values().map(finish).collect::<Result<_>>()?;
                Arc::new(StructArray::try_new_with_length(fields, columns, nulls.finish(), total)?)
            }
        })
    }
}
