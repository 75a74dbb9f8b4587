//! Window functions that carry their own clauses.
//!
//! DataFusion's encoding of a plan drops a window's IGNORE NULLS and FILTER, and forgets that the optimizer has
//! turned its order round. None of that can be lost where it is part of the function.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::filter;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::function::{
    AccumulatorArgs, ExpressionArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs,
};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, LimitEffect, PartitionEvaluator, Signature, Volatility,
    WindowUDF, WindowUDFImpl,
};
use datafusion::physical_expr::PhysicalExprRef;

use crate::{Result, error};

/// A function that picks a row's value, such as `lag`. It is never turned round.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Picking {
    pub function: Arc<WindowUDF>,
    pub ignores_nulls: bool,
}

impl WindowUDFImpl for Picking {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn expressions(&self, args: ExpressionArgs) -> Vec<PhysicalExprRef> {
        self.function.expressions(args)
    }

    fn partition_evaluator(&self, args: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        let args =
            PartitionEvaluatorArgs::new(args.input_exprs(), args.input_fields(), false, self.ignores_nulls);
        self.function.partition_evaluator_factory(args)
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        self.function.field(args)
    }

    fn limit_effect(&self, args: &[PhysicalExprRef]) -> LimitEffect {
        if self.ignores_nulls { LimitEffect::Unknown } else { self.function.inner().limit_effect(args) }
    }
}

/// An aggregate of the rows for which its last argument is true.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Filtered {
    pub function: Arc<AggregateUDF>,
    name: String,
    signature: Signature,
}

fn but_last<T>(all: &[T]) -> &[T] {
    &all[..all.len().saturating_sub(1)]
}

fn without_condition(args: AccumulatorArgs<'_>) -> AccumulatorArgs<'_> {
    AccumulatorArgs { exprs: but_last(args.exprs), expr_fields: but_last(args.expr_fields), ..args }
}

impl Filtered {
    pub fn over(function: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
        let name = format!("{}_where", function.name());
        Arc::new(Self { function, name, signature: Signature::variadic_any(Volatility::Immutable) }.into())
    }
}

impl AggregateUDFImpl for Filtered {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, args: &[DataType]) -> Result<DataType> {
        self.function.return_type(but_last(args))
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Sieve(self.function.accumulator(without_condition(args))?)))
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Sieve(self.function.create_sliding_accumulator(without_condition(args))?)))
    }

    fn default_value(&self, ty: &DataType) -> Result<ScalarValue> {
        self.function.default_value(ty)
    }
}

#[derive(Debug)]
struct Sieve(Box<dyn Accumulator>);

impl Sieve {
    fn pass(args: &[ArrayRef], take: impl FnOnce(&[ArrayRef]) -> Result<()>) -> Result<()> {
        let condition = args.last().and_then(|condition| condition.as_boolean_opt());
        let condition = condition.ok_or_else(|| error::internal("a FILTER has no condition"))?;
        if condition.true_count() == 0 {
            return Ok(());
        }
        take(&but_last(args).iter().map(|values| filter(values, condition)).collect::<Result<Vec<_>, _>>()?)
    }
}

impl Accumulator for Sieve {
    fn update_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        Self::pass(args, |kept| self.0.update_batch(kept))
    }

    fn retract_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        Self::pass(args, |kept| self.0.retract_batch(kept))
    }

    fn supports_retract_batch(&self) -> bool {
        self.0.supports_retract_batch()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.0.evaluate()
    }

    fn size(&self) -> usize {
        self.0.size()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.0.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0.merge_batch(states)
    }
}
