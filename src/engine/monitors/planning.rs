//! Plans what a monitor has in SQL: `VERSIONED BY`, and metrics of the user's own.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::array::AsArray;
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Float64Type, SchemaRef};
use assay_udfs::values::spellings;
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::utils::find_aggregate_exprs;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{self, Spanned};

use crate::engine::Task;
use crate::engine::bind::Binder;
use crate::error::Explained;
use crate::job::lock;
use crate::rules::Bind;
use crate::rules::monitors::{Review, Versioning};
use crate::sources::{self};
use crate::syntax::Monitor;

use super::Rows;

impl Task {
    /// Plans once for each set of columns.
    pub(in crate::engine) fn version_planner(
        &self,
        version: &ast::Expr,
    ) -> impl Fn(&SchemaRef) -> Result<Versioning> + Sync {
        let planned: Mutex<HashMap<SchemaRef, Versioning>> = Mutex::default();
        move |schema| {
            let known = lock(&planned).get(schema).cloned();
            let versioning = known.map_or_else(|| self.versioning(Some(version), schema), Ok)?;
            Ok(lock(&planned).entry(Arc::clone(schema)).or_insert(versioning).clone())
        }
    }

    /// Blocks, to plan.
    pub(super) fn versioning(&self, version: Option<&ast::Expr>, schema: &SchemaRef) -> Result<Versioning> {
        let Some(version) = version else { return Ok(Versioning::Fixed(Some(String::new()))) };
        let schema = DFSchema::try_from(Arc::clone(schema))?;
        let expr = Binder::new(self).expr(version, &schema)?;
        if !find_aggregate_exprs([&expr]).is_empty() {
            return plan_err!("VERSIONED BY takes a value of each row, and not an aggregate")
                .at(version.span());
        }
        // As a plan, so that the expression means what it would in a query.
        let empty = LogicalPlan::EmptyRelation(datafusion::logical_expr::EmptyRelation {
            produce_one_row: false,
            schema: schema.clone().into(),
        });
        let plan = LogicalPlanBuilder::from(empty).project([expr]).at(version.span())?.build()?;
        let plan = self.state.analyzer().execute_and_check(plan, self.state.config_options(), |_, _| {})?;
        let expr = plan.expressions().remove(0).unalias();
        self.state.create_physical_expr(expr, &schema).at(version.span()).map(Versioning::ByRow)
    }

    /// Any aggregate may be one, so no state is kept: the versions that are to be judged are read for it.
    pub(super) async fn custom_metric(
        &self,
        monitor: &Monitor,
        aggregate: &ast::Expr,
        rows: &Rows,
        review: &Review,
    ) -> Result<HashMap<String, Option<f64>>> {
        let mut scans: Vec<(Option<String>, Rows)> = Vec::new();
        match (rows, &monitor.versioned_by) {
            (Rows::Table(_), _) => scans.push((Some(review.newest().into()), rows.clone())),
            (Rows::Files(files, options), version) => {
                let subset = |places: &[usize]| {
                    Rows::Files(places.iter().map(|&place| files[place].clone()).collect(), options.clone())
                };
                let versions = review.files_to_judge().into_iter();
                if version.is_some() {
                    let places: std::collections::BTreeSet<usize> =
                        versions.flat_map(|(_, places)| places).copied().collect();
                    scans.push((None, subset(&Vec::from_iter(places))));
                } else {
                    scans.extend(versions.map(|(key, places)| (Some(key.into()), subset(places))));
                }
            }
        }
        let (mut values, written) = (HashMap::new(), aggregate);
        for (key, rows) in scans {
            let (task, aggregate, version) = (self.clone(), aggregate.clone(), monitor.versioned_by.clone());
            let plan = move |binder: &Binder| {
                let table = match &rows {
                    Rows::Table(table) => binder.table(table)?,
                    Rows::Files(files, options) => {
                        let table = sources::open_listed("files".into(), files.to_vec(), options, &task.job)?;
                        LogicalPlanBuilder::scan("files", provider_as_source(Arc::new(table)), None)?
                            .build()?
                    }
                };
                let version = version
                    .as_ref()
                    .map_or(Ok(lit(datafusion::common::ScalarValue::Utf8(key.clone()))), |version| {
                        binder.expr(version, table.schema())
                    })?;
                let value = binder.expr(&aggregate, table.schema())?;
                let calls = find_aggregate_exprs([&value]);
                if calls.is_empty() {
                    return plan_err!(
                        "a metric is an aggregate, such as count(*) FILTER (WHERE {aggregate})"
                    )
                    .at(aggregate.span());
                }
                let groups = version.as_literal().is_none().then(|| version.clone().alias("__version"));
                let version = groups.as_ref().map_or(version, |_| datafusion::prelude::ident("__version"));
                LogicalPlanBuilder::from(table)
                    .aggregate(groups, calls)?
                    .project([version, value.alias("__value")])
                    .at(aggregate.span())?
                    .build()
            };
            let found = self.query(self.plan_query(plan).await?).await?.collect().await?;
            let found = concat_batches(&found.schema, &found.batches)?;
            if !found.column(1).data_type().is_numeric() && !found.column(1).data_type().is_null() {
                return plan_err!(
                    "{written} is {}, and not a number",
                    crate::types::sql_name(found.column(1).data_type())
                );
            }
            let numbers = cast(found.column(1), &DataType::Float64)?;
            let keyed = spellings(found.column(0))?.into_iter().zip(numbers.as_primitive::<Float64Type>());
            values.extend(keyed.filter_map(|(key, value)| Some((key?, value))));
        }
        Ok(values)
    }
}
