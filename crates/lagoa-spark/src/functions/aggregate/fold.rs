//! One implementation of an aggregate for all the ways in which DataFusion runs it.

use std::collections::VecDeque;
use std::fmt::{self, Debug};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};

use crate::Result;
use crate::kernel::Unseen;
use crate::origin::{self, Made, Source};

/// The rows of a batch that count, and the group of each.
pub(super) struct Rows<'a> {
    pub count: usize,
    /// `None` when there is one group.
    pub groups: Option<&'a [usize]>,
    /// `None` when all count.
    pub wanted: Option<NullBuffer>,
}

impl Rows<'_> {
    /// Calls `visit` with each row and its group.
    #[inline]
    pub fn each(&self, mut visit: impl FnMut(usize, usize)) {
        match (self.groups, &self.wanted) {
            (Some(groups), None) => groups.iter().enumerate().for_each(|(row, group)| visit(row, *group)),
            (None, None) => (0..self.count).for_each(|row| visit(row, 0)),
            (groups, Some(wanted)) => {
                wanted.valid_indices().for_each(|row| visit(row, groups.map_or(0, |groups| groups[row])))
            }
        }
    }

    /// Leaves out the rows in which `array` is NULL.
    pub fn not_null(mut self, array: &ArrayRef) -> Self {
        self.wanted = NullBuffer::union(self.wanted.as_ref(), array.logical_nulls().as_ref())
            .filter(|nulls| nulls.null_count() > 0);
        self
    }
}

/// The running state of an aggregate for a number of groups.
pub(super) trait Fold: Send + Sync {
    /// Adds empty groups until there are `groups`.
    fn grow(&mut self, groups: usize);
    fn update(&mut self, values: &[ArrayRef], rows: Rows) -> Result<()>;
    /// Takes in what [`Fold::state`] gave.
    fn merge(&mut self, states: &[ArrayRef], rows: Rows) -> Result<()>;
    /// The state of the first `groups` groups.
    fn state(&self, groups: usize) -> Result<Vec<ArrayRef>>;
    /// The answers of the first `groups` groups.
    fn result(&self, groups: usize) -> Result<ArrayRef>;
    /// Drops the first `groups` groups.
    fn forget(&mut self, groups: usize) -> Result<()>;
    /// The bytes in use.
    fn size(&self) -> usize;
}

type Start = Arc<dyn Fn() -> Box<dyn Fold> + Send + Sync>;

/// An aggregate function. Like a kernel's, its name must tell apart whatever it captures.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Recipe {
    pub name: String,
    pub returns: DataType,
    pub(super) start: Unseen<Start>,
    pub source: Unseen<Option<Source>>,
    signature: Signature,
}

impl Recipe {
    pub(super) fn new(
        name: impl Into<String>,
        returns: DataType,
        start: impl Fn() -> Box<dyn Fold> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            returns,
            start: Unseen(Arc::new(start)),
            source: Unseen(None),
            signature: Signature::variadic_any(Volatility::Immutable),
        }
    }

    pub fn into_udaf(mut self) -> Arc<AggregateUDF> {
        self.source.0 = origin::note(|| Made::Aggregate(self.clone()));
        Arc::new(AggregateUDF::new_from_impl(self))
    }

    fn run(&self, groups: usize) -> Running {
        Running::new(&self.start.0, groups)
    }
}

impl AggregateUDFImpl for Recipe {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |(at, state): (usize, &ArrayRef)| {
            Arc::new(Field::new(format!("{}[{at}]", args.name), state.data_type().clone(), true))
        };
        Ok(self.run(1).fold.state(1)?.iter().enumerate().map(field).collect())
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(self.run(1)))
    }

    fn create_sliding_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Sliding { running: self.run(1), frame: VecDeque::new(), stale: false }))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.run(0)))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn default_value(&self, _: &DataType) -> Result<ScalarValue> {
        Accumulator::evaluate(&mut self.run(1))
    }
}

/// A fold at work.
struct Running {
    fold: Box<dyn Fold>,
    groups: usize,
    start: Start,
}

impl Running {
    fn new(start: &Start, groups: usize) -> Self {
        let mut fold = start();
        fold.grow(groups);
        Self { fold, groups, start: Arc::clone(start) }
    }

    fn grow(&mut self, groups: usize) {
        self.groups = self.groups.max(groups);
        self.fold.grow(self.groups);
    }

    fn emit<T>(&mut self, emit: EmitTo, read: fn(&dyn Fold, usize) -> Result<T>) -> Result<T> {
        let groups = if let EmitTo::First(groups) = emit { groups } else { self.groups };
        let emitted = read(self.fold.as_ref(), groups)?;
        self.groups -= groups;
        if self.groups == 0 {
            self.fold = (self.start)();
        } else {
            self.fold.forget(groups)?;
        }
        Ok(emitted)
    }
}

fn rows<'a>(values: &[ArrayRef], groups: Option<&'a [usize]>, filter: Option<&BooleanArray>) -> Rows<'a> {
    let wanted = filter.map(|filter| {
        NullBuffer::new(
            filter.nulls().map_or(filter.values().clone(), |nulls| nulls.inner() & filter.values()),
        )
    });
    Rows { count: values.first().map_or(0, |values| values.len()), groups, wanted }
}

impl GroupsAccumulator for Running {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        self.grow(total);
        self.fold.update(values, rows(values, Some(groups), filter))
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], total: usize) -> Result<()> {
        self.grow(total);
        self.fold.merge(states, rows(states, Some(groups), None))
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        self.emit(emit, |fold, groups| fold.result(groups))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        self.emit(emit, |fold, groups| fold.state(groups))
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let groups: Vec<usize> = (0..rows(values, None, None).count).collect();
        let mut alone = Self::new(&self.start, groups.len()).fold;
        alone.update(values, rows(values, Some(&groups), filter))?;
        alone.state(groups.len())
    }

    fn size(&self) -> usize {
        self.fold.size()
    }
}

impl Accumulator for Running {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.fold.update(values, rows(values, None, None))
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.fold.merge(states, rows(states, None, None))
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.fold.result(1)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.fold.state(1)?.iter().map(|state| ScalarValue::try_from_array(state, 0)).collect()
    }

    fn size(&self) -> usize {
        self.fold.size()
    }
}

impl Debug for Running {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a fold of {} groups", self.groups)
    }
}

/// A fold over a moving frame. Like Spark it starts again when rows leave: subtracting them would leave their
/// rounding errors behind, and could never undo a NaN.
#[derive(Debug)]
struct Sliding {
    running: Running,
    frame: VecDeque<Vec<ArrayRef>>,
    stale: bool,
}

impl Accumulator for Sliding {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        // Rows arrive one by one. Joining runs of like length keeps the frame in a few long ones.
        let mut run = values.to_vec();
        let length = |run: &[ArrayRef]| rows(run, None, None).count;
        while let Some(before) = self.frame.pop_back_if(|before| length(before) <= length(&run)) {
            run = before
                .iter()
                .zip(&run)
                .map(|(a, b)| arrow::compute::concat(&[a, b]))
                .collect::<Result<_, _>>()?;
        }
        self.frame.push_back(run);
        if self.stale { Ok(()) } else { Accumulator::update_batch(&mut self.running, values) }
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let mut leaving = rows(values, None, None).count;
        while leaving > 0
            && let Some(run) = self.frame.pop_front()
        {
            let length = rows(&run, None, None).count;
            if length > leaving {
                self.frame
                    .push_front(run.iter().map(|array| array.slice(leaving, length - leaving)).collect());
            }
            leaving = leaving.saturating_sub(length);
            self.stale = true;
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if std::mem::take(&mut self.stale) {
            self.running = Running::new(&self.running.start, 1);
            self.frame.iter().try_for_each(|run| Accumulator::update_batch(&mut self.running, run))?;
        }
        Accumulator::evaluate(&mut self.running)
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        Err(crate::error::internal("a window frame cannot be merged"))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Err(crate::error::internal("a window frame has no state to merge"))
    }

    fn size(&self) -> usize {
        self.running.fold.size()
    }
}
