//! WITH clauses. A definition is planned once, and each mention gets a copy of the plan.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::logical_expr::{JoinType, LogicalPlan, RecursiveQuery};
use lagoa_spark::cast::{self, Mode};
use lagoa_spark::{Result, coerce, error, types};
use sqlparser::ast;

use crate::Guard;
use crate::catalog::tables_in_query;
use crate::range::Range;
use crate::scope::{Column, Relation};
use crate::syntax::{refuse, same_name};
use crate::{Planner, from, nodes, set};

/// Spark's default limit on the steps of a recursion, which stops one that would never end.
const MAX_STEPS: i64 = 100;

/// A query that a WITH clause has named.
pub(crate) struct Cte {
    name: String,
    rows: Relation,
    /// Whether these are the rows of a recursion's last step, which can be read once.
    is_last_step: bool,
    mentions: usize,
}

impl Planner<'_> {
    /// Brings the definitions of a WITH clause into reach of what is planned next.
    pub fn with(&mut self, with: &ast::With) -> Result<()> {
        self.define(with, &|_| true)
    }

    pub(crate) fn is_in_recursion(&self) -> bool {
        self.around.ctes.iter().any(|cte| cte.is_last_step)
    }

    pub(crate) fn define(&mut self, with: &ast::With, may_repeat: &dyn Fn(&str) -> bool) -> Result<()> {
        let ast::With { with_token: _, recursive, cte_tables } = with;
        let first = self.around.ctes.len();
        for ast::Cte { alias, query, from, materialized, closing_paren_token: _ } in cte_tables {
            refuse(&[(materialized.is_some(), "MATERIALIZED")])?;
            // The grammar keeps MAX RECURSION LEVEL where another dialect has a name.
            let max_steps = from.as_ref().and_then(|level| level.value.parse().ok()).unwrap_or(MAX_STEPS);
            let name = &alias.name.value;
            if self.around.ctes.iter().skip(first).any(|earlier| same_name(&earlier.name, name)) {
                return Err(error::analysis("DUPLICATED_CTE_NAMES", format!("WITH defines `{name}` twice.")));
            }
            let is_itself = |word: &str| same_name(word, name);
            let rows = if *recursive && tables_in_query(query).iter().any(|t| t.word().is_some_and(is_itself))
            {
                self.recursion(alias, query, max_steps)?
            } else {
                self.query(query)?
            };
            let mut rows = from::aliased(rows, Some(alias))?;
            if may_repeat(name) {
                rows.plan = self.repeatable(rows.plan)?;
            }
            self.around.ctes.push(Cte { name: name.clone(), rows, is_last_step: false, mentions: 0 });
        }
        Ok(())
    }

    /// The rows of the definition called `name`, if there is one.
    pub(crate) fn cte(&mut self, name: &str) -> Result<Option<Relation>> {
        let Some(cte) = self.around.ctes.iter_mut().rev().find(|cte| same_name(&cte.name, name)) else {
            return Ok(None);
        };
        cte.mentions += 1;
        if cte.is_last_step && cte.mentions > 1 {
            let message = format!("The recursive query `{name}` may refer to itself only once.");
            return Err(error::analysis("INVALID_RECURSIVE_REFERENCE", message));
        }
        cte.rows.refreshed(&self.ids).map(Some)
    }

    fn recursion(&mut self, alias: &ast::TableAlias, query: &ast::Query, max_steps: i64) -> Result<Relation> {
        let name = &alias.name.value;
        let ast::SetExpr::SetOperation {
            left,
            op: ast::SetOperator::Union,
            set_quantifier: ast::SetQuantifier::All,
            right,
        } = query.body.as_ref()
        else {
            let message =
                format!("The recursive query `{name}` must have the form `first rows UNION ALL next rows`.");
            return Err(error::analysis("INVALID_RECURSIVE_CTE", message));
        };
        refuse(&[(
            query.with.is_some() || query.order_by.is_some() || query.limit_clause.is_some(),
            "WITH, ORDER BY or LIMIT directly inside a recursive query",
        )])?;
        let first = from::aliased(self.body(left, &[])?, Some(alias))?.refreshed(&self.ids)?;
        let table = self.ids.fresh(name);
        let fields: Vec<_> = first.columns.iter().map(|c| Field::new(&c.id, c.ty.clone(), true)).collect();
        let mut rows =
            self.scan(Arc::new(CteWorkTable::new(&table, Arc::new(Schema::new(fields)))), &[], &[])?;
        for (column, original) in rows.columns.iter_mut().zip(&first.columns) {
            *column = Column { id: column.id.clone(), ..original.clone() };
        }
        self.around.ctes.push(Cte { name: name.clone(), rows, is_last_step: true, mentions: 0 });
        let next = self.body(right, &[]);
        self.around.ctes.pop();

        let next = self.next_step(next?, &first, name, max_steps)?;
        let plan = nodes::project(first.plan, first.columns.iter().map(Column::expr).collect())?;
        let recursion = RecursiveQuery::try_new(table, Arc::new(plan), Arc::new(next), false)?;
        Ok(Relation::new(LogicalPlan::RecursiveQuery(recursion), first.columns))
    }

    /// The rows of `next` in the columns of `first`, failing at the step that is one too many.
    fn next_step(
        &mut self,
        next: Relation,
        first: &Relation,
        name: &str,
        max_steps: i64,
    ) -> Result<LogicalPlan> {
        set::check_width(first, &next, "UNION ALL")?;
        let mut exprs = Vec::new();
        for (from, to) in next.shown().zip(&first.columns) {
            if coerce::common_type(&from.ty, &to.ty).map(|ty| types::nested(&ty))
                != Some(types::nested(&to.ty))
            {
                let (first, next) = (types::sql_name(&to.ty), types::sql_name(&from.ty));
                return Err(error::analysis(
                    "CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE",
                    format!(
                        "`{}` of `{name}` starts as {first} and goes on as {next}. Cast both to one type.",
                        to.name
                    ),
                ));
            }
            exprs.push(cast::cast(from.typed(), &to.ty, Mode::Explicit, self.env)?.expr.alias(&to.id));
        }
        let in_bounds = Guard::RecursionLimit { name: name.into(), max_steps }.kernel();
        let step = self.scan(Arc::new(Range::counting_runs()), &["step".to_owned()], &[])?;
        // Reading both sides, the check stays at the join, where it runs only if the step has rows.
        let check = in_bounds.call(step.shown().chain(next.shown().take(1)).map(Column::typed).collect());
        let joined = nodes::join(step.plan, next.plan, JoinType::Inner, Vec::new())?;
        nodes::project(nodes::filter(joined, check.expr)?, exprs)
    }
}
