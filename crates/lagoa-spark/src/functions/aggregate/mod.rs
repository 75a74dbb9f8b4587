//! Aggregate functions.
//!
//! Where DataFusion's aggregate gives Spark's answer it is used as it is. The others are a [`fold::Fold`], which
//! serves groups, whole inputs, window frames and DISTINCT alike.

mod cardinality;
mod collect;
mod fold;
mod gather;
mod histogram;
mod moments;
mod percentile;
mod pick;
mod profile;
pub(super) mod sketch;
mod sum;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::functions_aggregate::{bool_and_or, count::count_udaf, min_max};
use datafusion::logical_expr::WindowUDF;
use datafusion::logical_expr::expr::{
    AggregateFunction, NullTreatment, WindowFunction, WindowFunctionParams,
};
use datafusion::logical_expr::{
    AggregateUDF, Expr, SortExpr, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition,
};

pub(crate) use self::fold::Recipe;
use super::Call;
use super::clauses::{Filtered, Picking};
use super::sketch::quantiles::{self, Double, Float};
use super::sketch::{count_min, distinct, tuple};
use crate::origin::Trace;

use crate::ops::{self, UnaryOp};
use crate::types::{BIGINT, BOOLEAN};
use crate::{Env, Result, Typed, coerce, error};

type Build = fn(Call, Modifiers) -> Result<Typed>;

#[rustfmt::skip]
static FUNCTIONS: &[(&str, Build)] = &[
    ("count", count), ("count_if", count_if), ("regr_count", regr_count),
    ("approx_count_distinct", cardinality::approx_count_distinct),
    ("any", boolean), ("some", boolean), ("bool_or", boolean), ("every", boolean), ("bool_and", boolean),
    ("sum", sum::sum), ("try_sum", sum::sum), ("avg", sum::avg), ("mean", sum::avg), ("try_avg", sum::avg),
    ("regr_avgx", sum::regr_avg), ("regr_avgy", sum::regr_avg),
    ("bit_and", sum::bits), ("bit_or", sum::bits), ("bit_xor", sum::bits),
    ("min", pick::extreme), ("max", pick::extreme), ("min_by", pick::extreme_by), ("max_by", pick::extreme_by),
    ("first", pick::end), ("first_value", pick::end), ("any_value", pick::end), ("last", pick::end), ("last_value", pick::end),
    ("std", moments::single), ("stddev", moments::single), ("stddev_samp", moments::single), ("stddev_pop", moments::single),
    ("variance", moments::single), ("var_samp", moments::single), ("var_pop", moments::single),
    ("skewness", moments::single), ("kurtosis", moments::single),
    ("corr", moments::pair), ("covar_pop", moments::pair), ("covar_samp", moments::pair), ("regr_r2", moments::pair),
    ("regr_slope", moments::pair), ("regr_intercept", moments::pair),
    ("regr_sxx", moments::pair), ("regr_sxy", moments::pair), ("regr_syy", moments::pair),
    ("median", percentile::median), ("percentile", percentile::percentile),
    ("percentile_cont", percentile::within_group), ("percentile_disc", percentile::within_group),
    ("approx_percentile", percentile::approximate), ("percentile_approx", percentile::approximate),
    ("array_agg", collect::list), ("collect_list", collect::list), ("collect_set", collect::list),
    ("collect_union", collect::union), ("histogram_numeric", histogram::histogram),
    ("listagg", collect::listagg), ("string_agg", collect::listagg), ("mode", collect::mode),
    ("bitmap_construct_agg", collect::bitmap), ("bitmap_or_agg", collect::bitmap), ("bitmap_and_agg", collect::bitmap),
    ("schema_of_variant_agg", super::variant::schema_of_variant_agg),
    ("approx_top_k", profile::approx_top_k),  ("vector_avg", profile::vectors), ("vector_sum", profile::vectors),
    ("count_min_sketch", count_min::count_min_sketch),
    ("hll_sketch_agg", distinct::hll_sketch_agg), ("hll_union_agg", |c, m| distinct::hll_union(c, Some(m))),
    ("theta_sketch_agg", distinct::theta_sketch_agg), ("theta_union_agg", |c, m| distinct::theta_union(c, Some(m))),
    ("theta_intersection_agg", |c, m| distinct::theta_intersection(c, Some(m))),
    ("tuple_sketch_agg_double", tuple::sketch_agg::<false>), ("tuple_sketch_agg_integer", tuple::sketch_agg::<true>),
    ("tuple_union_agg_double", |c, m| tuple::union::<false>(c, Some(m))),
    ("tuple_union_agg_integer", |c, m| tuple::union::<true>(c, Some(m))),
    ("tuple_intersection_agg_double", |c, m| tuple::intersection::<false>(c, Some(m))),
    ("tuple_intersection_agg_integer", |c, m| tuple::intersection::<true>(c, Some(m))),
    ("kll_sketch_agg_bigint", quantiles::sketch_agg::<i64>), ("kll_merge_agg_bigint", |c, m| quantiles::merge::<i64>(c, Some(m))),
    ("kll_sketch_agg_double", quantiles::sketch_agg::<Double>), ("kll_merge_agg_double", |c, m| quantiles::merge::<Double>(c, Some(m))),
    ("kll_sketch_agg_float", quantiles::sketch_agg::<Float>), ("kll_merge_agg_float", |c, m| quantiles::merge::<Float>(c, Some(m))),
];

/// One key of `WITHIN GROUP (ORDER BY ...)`.
#[derive(Clone, Debug)]
pub struct SortKey {
    pub value: Typed,
    pub ascending: bool,
    pub nulls_first: bool,
}

/// A planned OVER clause.
#[derive(Clone, Debug)]
pub struct Over {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortExpr>,
    pub frame: WindowFrame,
}

/// The clauses around the arguments of an aggregate or window function. One that the function does not take
/// is refused.
#[derive(Clone, Debug, Default)]
pub struct Modifiers {
    pub distinct: bool,
    /// `FILTER (WHERE ...)`, a BOOLEAN.
    pub filter: Option<Typed>,
    /// `Some(true)` for IGNORE NULLS, `Some(false)` for RESPECT NULLS.
    pub ignore_nulls: Option<bool>,
    pub within_group: Vec<SortKey>,
    pub over: Option<Over>,
}

/// The call of an aggregate function. `count(*)` is `count(1)`.
///
/// The result may be a scalar expression around any number of `Expr::AggregateFunction` nodes, or of
/// `Expr::WindowFunction` nodes if there is an OVER clause.
pub fn aggregate(name: &str, args: Vec<Typed>, modifiers: Modifiers, env: &Env) -> Result<Typed> {
    let _trace = Trace::of_aggregate(name, &args, &modifiers, env);
    let (name, build) = FUNCTIONS
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name))
        .ok_or_else(|| super::unknown(name))?;
    if modifiers.distinct && modifiers.over.is_some() {
        let message = "A window function cannot take DISTINCT. To count distinct values, use size(collect_set(...) OVER (...)).";
        return Err(error::analysis("DISTINCT_WINDOW_FUNCTION_UNSUPPORTED", message));
    }
    build(Call { name, args, env }, modifiers)
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|(name, _)| *name)
}

impl Over {
    /// A RANGE without distances is the same frame in GROUPS, which DataFusion takes for keys of every type.
    fn runnable_frame(&self) -> WindowFrame {
        let WindowFrame { units, start_bound: start, end_bound: end, .. } = &self.frame;
        let plain = |bound: &WindowFrameBound| bound.is_unbounded() || *bound == WindowFrameBound::CurrentRow;
        if *units == WindowFrameUnits::Range && plain(start) && plain(end) && !self.order_by.is_empty() {
            return WindowFrame::new_bounds(WindowFrameUnits::Groups, start.clone(), end.clone());
        }
        self.frame.clone()
    }
}

impl Modifiers {
    /// Refuses the clauses that a function has not taken out to honour itself.
    pub(super) fn refuse_rest(&self, name: &str) -> Result<()> {
        match self {
            Self { ignore_nulls: Some(true), .. } => Err(unwanted(name, "IGNORE NULLS")),
            Self { within_group, .. } if !within_group.is_empty() => Err(unwanted(name, "WITHIN GROUP")),
            _ => Ok(()),
        }
    }

    /// The call of one of DataFusion's aggregates.
    fn apply(&self, function: Arc<AggregateUDF>, args: Vec<Typed>, returns: DataType) -> Typed {
        let expr = match (&self.over, &self.filter) {
            (Some(over), None) => self.window(function.into(), args, over),
            (Some(over), Some(condition)) => {
                self.window(Filtered::over(function).into(), [args, vec![condition.clone()]].concat(), over)
            }
            (None, _) => {
                let args = args.into_iter().map(|arg| arg.expr).collect();
                Expr::AggregateFunction(AggregateFunction::new_udf(
                    function,
                    args,
                    self.distinct,
                    self.filter.as_ref().map(|filter| Box::new(filter.expr.clone())),
                    vec![],
                    self.nulls(),
                ))
            }
        };
        Typed::new(expr, returns)
    }

    /// The call of a fold.
    fn fold(&self, recipe: Recipe, args: Vec<Typed>) -> Typed {
        let recipe = if self.distinct { gather::distinct(recipe, &args) } else { recipe };
        let returns = recipe.returns.clone();
        Self { distinct: false, ignore_nulls: None, ..self.clone() }.apply(recipe.into_udaf(), args, returns)
    }

    pub(super) fn window(&self, fun: WindowFunctionDefinition, args: Vec<Typed>, over: &Over) -> Expr {
        let params = WindowFunctionParams {
            args: args.into_iter().map(|arg| arg.expr).collect(),
            partition_by: over.partition_by.clone(),
            order_by: over.order_by.clone(),
            window_frame: over.runnable_frame(),
            filter: None,
            null_treatment: self.nulls(),
            distinct: self.distinct,
        };
        Expr::WindowFunction(Box::new(WindowFunction { fun, params }))
    }

    /// The call of a window function that picks a row's value.
    pub(super) fn pick(&self, function: Arc<WindowUDF>, args: Vec<Typed>, over: &Over) -> Expr {
        let function = WindowUDF::from(Picking { function, ignores_nulls: self.ignore_nulls == Some(true) });
        self.window(Arc::new(function).into(), args, over)
    }

    fn nulls(&self) -> Option<NullTreatment> {
        (self.ignore_nulls == Some(true)).then_some(NullTreatment::IgnoreNulls)
    }

    /// How many of the values are not NULL.
    fn count(&self, value: Typed) -> Result<Typed> {
        // DataFusion answers the count of this very literal from statistics.
        let value = match value.as_literal() {
            Some(constant) if !constant.is_null() => Typed::literal(1_i64),
            _ if value.ty.is_null() => Typed::null(&BOOLEAN)?,
            _ if self.distinct => ops::group_key(value)?,
            _ => value,
        };
        Ok(self.apply(count_udaf(), vec![value], BIGINT))
    }
}

pub(super) fn unwanted(name: &str, clause: &str) -> datafusion::common::DataFusionError {
    error::analysis(
        "INVALID_SQL_SYNTAX.FUNCTION_WITH_UNSUPPORTED_SYNTAX",
        format!("`{name}` does not take {clause}."),
    )
}

fn count(mut call: Call, modifiers: Modifiers) -> Result<Typed> {
    call.arity(1, usize::MAX)?;
    modifiers.refuse_rest(call.name)?;
    if call.args.len() == 1 {
        return modifiers.count(call.args.remove(0));
    }
    // Several values count as one, which is NULL if any of them is.
    modifiers.count(crate::order::key_kernel().call(call.args))
}

fn regr_count(mut call: Call, modifiers: Modifiers) -> Result<Typed> {
    call.arity(2, 2)?;
    call.coerce_numeric(0)?;
    call.coerce_numeric(1)?;
    count(call, modifiers)
}

fn count_if(mut call: Call, modifiers: Modifiers) -> Result<Typed> {
    call.takes(&[BOOLEAN])?;
    call.args = vec![only_if(call.args.remove(0), Typed::literal(true), call.env)?];
    count(call, modifiers)
}

fn boolean(mut call: Call, modifiers: Modifiers) -> Result<Typed> {
    call.takes(&[BOOLEAN])?;
    modifiers.refuse_rest(call.name)?;
    // Only min and max can follow a moving frame.
    let function = match (matches!(call.name, "every" | "bool_and"), modifiers.over.is_some()) {
        (true, false) => bool_and_or::bool_and_udaf(),
        (false, false) => bool_and_or::bool_or_udaf(),
        (true, true) => min_max::min_udaf(),
        (false, true) => min_max::max_udaf(),
    };
    Ok(Modifiers { distinct: false, ..modifiers }.apply(function, call.args, BOOLEAN))
}

/// `value` where `condition` is true, and else NULL.
fn only_if(condition: Typed, value: Typed, env: &Env) -> Result<Typed> {
    ops::case(None, vec![(condition, value)], None, env)
}

fn is_not_null(value: Typed, env: &Env) -> Result<Typed> {
    ops::unary(UnaryOp::IsNotNull, value, env)
}

/// The value in the layout that it has inside an array, which holds on to no more memory than it needs.
fn compact(value: Typed, env: &Env) -> Result<Typed> {
    let ty = crate::types::nested(&value.ty);
    coerce::to(value, &ty, env)
}
