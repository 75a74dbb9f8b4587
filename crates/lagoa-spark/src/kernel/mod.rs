//! Turns a closure over columns into a DataFusion function.
//!
//! ```ignore
//! fn repeat(mut call: Call) -> Result<Typed> {
//!     call.takes(&[STRING, INT])?;
//!     call.kernel(STRING, |a| {
//!         let (text, times) = (a.str(0)?, a.int(1)?);
//!         a.strings(|row| Ok(Some(text.at(row).repeat(times.at(row).max(0) as usize))))
//!     })
//! }
//! ```
//!
//! There is one `ScalarUDFImpl` for all of them, which keeps the crate quick to compile.

mod args;

use std::fmt::{self, Debug};
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::{ScalarFunction, schema_name_from_exprs};
use datafusion::logical_expr::interval_arithmetic::Interval;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature, Volatility,
};
use serde::Serialize;

pub use self::args::{Args, Column, Reader, Strings, Values, relabel};
use crate::origin::{self, Made, Source};
use crate::{Result, Typed, error};

type Body = dyn Fn(&Args) -> Result<ArrayRef> + Send + Sync;

type Preimage = dyn Fn(&ScalarValue) -> Option<Range<ScalarValue>> + Send + Sync;

/// A scalar function with a fixed result type.
///
/// DataFusion merges calls that are equal, and a closure cannot be compared. So two kernels are equal when
/// their names, result types and keys are: **pass to [`Kernel::key`] whatever the closure captures** that does
/// not follow from the name, the arguments and the session's settings. Nor can a closure be sent to a cluster:
/// see [`origin`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub(crate) name: String,
    pub(crate) returns: DataType,
    signature: Signature,
    body: Unseen<Arc<Body>>,
    preimage: Unseen<Option<Arc<Preimage>>>,
    pub(crate) source: Unseen<Option<Source>>,
}

impl Kernel {
    /// A function whose `body` gives one value per row. A result in another layout of the type (`Utf8View`
    /// for `Utf8`, say) is converted.
    pub fn new(
        name: &str,
        returns: DataType,
        body: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self::boxed(name, returns, Arc::new(body))
    }

    fn boxed(name: &str, returns: DataType, body: Arc<Body>) -> Self {
        let any = vec![TypeSignature::VariadicAny, TypeSignature::Nullary];
        Self {
            name: name.to_owned(),
            returns,
            signature: Signature::one_of(any, Volatility::Immutable),
            body: Unseen(body),
            preimage: Unseen(None),
            source: Unseen(None),
        }
    }

    /// Adds captured parameters to the kernel's identity. They show in plans, after its name.
    #[must_use]
    pub fn key(mut self, captured: &dyn Debug) -> Self {
        self.name = format!("{}[{captured:?}]", self.name);
        self
    }

    /// Marks a function, such as `rand`, that is run for every row even if its arguments are constant.
    #[must_use]
    pub fn volatile(mut self) -> Self {
        self.signature.volatility = Volatility::Volatile;
        self
    }

    /// For a function of one argument that never falls: gives the arguments that have a certain result. A
    /// comparison with a literal then becomes a range of the argument, which can skip files.
    #[must_use]
    pub fn preimage(
        mut self,
        range: impl Fn(&ScalarValue) -> Option<Range<ScalarValue>> + Send + Sync + 'static,
    ) -> Self {
        self.preimage.0 = Some(Arc::new(range));
        self
    }

    /// For a kernel from outside this crate: says how [`origin::Remaker`]'s `others` can make it again.
    #[must_use]
    pub fn described(mut self, description: &impl Serialize) -> Self {
        self.source.0 = origin::described(description);
        self
    }

    /// The call of this function on `args`.
    pub fn call(mut self, args: Vec<Typed>) -> Typed {
        if self.source.0.is_none() {
            self.source.0 = origin::note(|| Made::Scalar(self.clone()));
        }
        let (ty, args) = (self.returns.clone(), args.into_iter().map(|arg| arg.expr).collect());
        let (kernel, args) = self.flattened(args);
        Typed::new(Expr::ScalarFunction(ScalarFunction::new_udf(Arc::new(kernel.into()), args)), ty)
    }

    /// DataFusion's planning time grows with the cube of the depth of calls. So at the end of a long chain, such
    /// as a sum of many columns, this kernel absorbs the one that gives its first argument.
    fn flattened(self, mut args: Vec<Expr>) -> (Self, Vec<Expr>) {
        const DEEP: usize = 8;
        fn steady(expr: &Expr) -> Option<&ScalarFunction> {
            let Expr::ScalarFunction(call) = expr else { return None };
            call.func.inner().downcast_ref::<Kernel>().filter(|kernel| !kernel.is_volatile()).map(|_| call)
        }
        let mut chain =
            std::iter::successors(args.first().and_then(steady), |call| steady(call.args.first()?));
        if self.is_volatile() || chain.nth(DEEP).is_none() {
            return (self, args);
        }
        let (inner, mut all) = match args.remove(0) {
            Expr::ScalarFunction(ScalarFunction { func, args }) => (func, args),
            other => return (self, std::iter::once(other).chain(args).collect()),
        };
        let count = all.len();
        all.extend(args);
        (self.after(inner, count), all)
    }

    /// The kernel whose first `count` arguments go to `inner`, which gives this one its first.
    pub(crate) fn after(self, inner: Arc<ScalarUDF>, count: usize) -> Self {
        let (name, returns) = (format!("{}|{}:{count}", self.name, inner.name()), self.returns.clone());
        let source = Unseen(Some(Source::Chain(Box::new(self.clone()), Arc::clone(&inner), count)));
        let kernel = Self::new(&name, returns, move |a| {
            let inner = inner
                .inner()
                .downcast_ref::<Self>()
                .ok_or_else(|| error::internal("a chain lost its kernel"))?;
            let first = inner.run(a.columns[..count].to_vec(), a.rows)?;
            Ok(self
                .run(std::iter::once(first).chain(a.columns[count..].iter().cloned()).collect(), a.rows)?
                .array)
        });
        Self { source, ..kernel }
    }

    pub(crate) fn is_volatile(&self) -> bool {
        self.signature.volatility == Volatility::Volatile
    }

    /// The result is computed once if all arguments are constant.
    fn run(&self, columns: Vec<Column>, rows: usize) -> Result<Column> {
        let constant = !self.is_volatile() && columns.iter().all(|column| column.constant);
        let rows = if constant { 1 } else { rows };
        let mut array = (self.body.0)(&Args::new(rows, columns, &self.returns))?;
        if *array.data_type() != self.returns {
            array = arrow::compute::cast(&array, &self.returns)?;
        }
        Ok(Column { array, constant })
    }
}

/// The call of any DataFusion function. `args` must fit its signature as they are, and it must yield `returns`.
pub fn udf(function: Arc<ScalarUDF>, args: Vec<Typed>, returns: DataType) -> Typed {
    let args = args.into_iter().map(|arg| arg.expr).collect();
    Typed::new(Expr::ScalarFunction(ScalarFunction::new_udf(function, args)), returns)
}

/// A closure inside a function that DataFusion compares and hashes. It takes no part in either.
#[derive(Clone)]
pub(crate) struct Unseen<T>(pub T);

impl<T> Debug for Unseen<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("..")
    }
}

impl<T> PartialEq for Unseen<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Unseen<T> {}

impl<T> Hash for Unseen<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    /// DataFusion asks for this name at every node of every pass, so spelling out a long chain would take
    /// cubic time. The planner gives each column a name of its own.
    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        fn is_deeper(expr: &Expr, levels: usize) -> bool {
            matches!(expr, Expr::ScalarFunction(call)
                if levels == 0 || call.args.iter().any(|arg| is_deeper(arg, levels - 1)))
        }
        if args.iter().any(|arg| is_deeper(arg, 6)) {
            return Ok(format!("{}(…)", self.name));
        }
        Ok(format!("{}({})", self.name, schema_name_from_exprs(args)?))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn preimage(&self, args: &[Expr], result: &Expr, _: &SimplifyContext) -> Result<PreimageResult> {
        let (Some(preimage), [arg], Expr::Literal(result, _)) = (&self.preimage.0, args, result) else {
            return Ok(PreimageResult::None);
        };
        let Some(Range { start, end }) = preimage(result) else { return Ok(PreimageResult::None) };
        Ok(PreimageResult::Range { expr: arg.clone(), interval: Box::new(Interval::try_new(start, end)?) })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        // A constant that would fail must not fail a batch that has no rows.
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&self.returns)));
        }
        let column = |value| match value {
            ColumnarValue::Array(array) => Ok(Column { array, constant: false }),
            ColumnarValue::Scalar(value) => Ok(Column { array: value.to_array()?, constant: true }),
        };
        let columns: Vec<Column> = call.args.into_iter().map(column).collect::<Result<_>>()?;
        let Column { array, constant } = self.run(columns, call.number_rows)?;
        Ok(if constant {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&array, 0)?)
        } else {
            ColumnarValue::Array(array)
        })
    }
}
