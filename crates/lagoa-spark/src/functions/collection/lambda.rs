//! Lambdas, closed over what they capture.
//!
//! Whatever a body reads from outside (columns, aggregates, the variables of an enclosing lambda) becomes an
//! ordinary argument of the function that takes the lambda. The body is then a private expression over its
//! parameters and those arguments. The optimizer sees a plain scalar function, and can move it anywhere.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_empty_array};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr::LambdaVariable;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

use super::access::is_column_path;
use super::lists;
use crate::functions::Call;
use crate::kernel::{Args, Kernel};
use crate::{Result, Typed, error, types};

/// An argument of a higher-order function.
pub enum Argument {
    Value(Typed),
    /// A lambda, by the names of its parameters. Its body is planned once their types are known.
    Lambda(Vec<String>),
}

/// Plans the body of the lambda at an argument position, given a variable for each of its parameters.
pub type PlanBody<'a> = &'a mut dyn FnMut(usize, Vec<Typed>) -> Result<Typed>;

/// The call of a higher-order function while its lambdas are bound.
pub(super) struct Binder<'a> {
    /// The arguments, with a NULL in the place of each lambda.
    pub call: Call<'a>,
    /// The parameters of each argument that is a lambda.
    lambdas: Vec<Option<Vec<String>>>,
    plan: PlanBody<'a>,
    /// How many leading arguments are values.
    values: usize,
    captured: Vec<Expr>,
    bodies: Vec<Expr>,
}

impl<'a> Binder<'a> {
    pub fn new(mut call: Call<'a>, args: Vec<Argument>, plan: PlanBody<'a>) -> Self {
        let mut lambdas = Vec::new();
        for arg in args {
            let (value, parameters) = match arg {
                Argument::Value(value) => (value, None),
                Argument::Lambda(names) => {
                    (Typed::literal(datafusion::common::ScalarValue::Null), Some(names))
                }
            };
            call.args.push(value);
            lambdas.push(parameters);
        }
        Self { call, lambdas, plan, values: 0, captured: Vec::new(), bodies: Vec::new() }
    }

    /// Checks that there are `values` values, and then from one to `lambdas` lambdas.
    pub fn takes(&mut self, values: usize, lambdas: usize) -> Result<()> {
        self.call.arity(values + 1, values + lambdas)?;
        self.values = values;
        match self.lambdas[..values].iter().position(Option::is_some) {
            Some(arg) => Err(invalid_lambda(format!(
                "Argument {} of `{}` cannot be a lambda.",
                arg + 1,
                self.call.name
            ))),
            None => Ok(()),
        }
    }

    /// Plans the lambda at `arg`, which names the first `required` or more of `parameters`, and leaves its body
    /// in `call.args` to be checked. As in Spark, a plain value stands for a lambda that ignores its parameters.
    pub fn plan(&mut self, arg: usize, required: usize, parameters: &[DataType]) -> Result<DataType> {
        if let Some(names) = &self.lambdas[arg] {
            let (function, given) = (self.call.name, names.len());
            if !(required..=parameters.len()).contains(&given) {
                let wanted = if given < required { required } else { parameters.len() };
                let message =
                    format!("The lambda of `{function}` has {given} parameter(s), and should have {wanted}.");
                return Err(invalid_lambda(message));
            }
            let names: Vec<_> = names.iter().map(|name| name.to_lowercase()).collect();
            if let Some(at) = (0..given).find(|&at| names[..at].contains(&names[at])) {
                return Err(invalid_lambda(format!("A lambda has two parameters named `{}`.", names[at])));
            }
            let variable = |(name, ty): (&String, &DataType)| {
                let field = Arc::new(Field::new(name, ty.clone(), true));
                Typed::new(Expr::LambdaVariable(LambdaVariable::new(name.clone(), Some(field))), ty.clone())
            };
            self.call.args[arg] = (self.plan)(arg, names.iter().zip(parameters).map(variable).collect())?;
            self.lambdas[arg] = Some(names);
        }
        Ok(types::nested(self.call.ty(arg)))
    }

    /// Closes the planned lambda at `arg` over what it captures.
    pub fn close(&mut self, arg: usize) -> Result<Lambda> {
        let names = self.lambdas[arg].as_deref().unwrap_or_default();
        let parameter = |expr: &Expr| match expr {
            Expr::LambdaVariable(variable) => names.iter().position(|name| *name == variable.name),
            _ => None,
        };
        let (Typed { expr, ty, .. }, mut captures) = (self.call.args[arg].clone(), Vec::new());
        let body = expr.transform_down(|expr| {
            let name = if let Some(position) = parameter(&expr) {
                parameter_name(position)
            } else if !comes_from_outside(&expr) {
                return Ok(Transformed::no(expr));
            } else if expr.exists(|inner| Ok(parameter(inner).is_some()))? {
                return Err(error::unsupported("An aggregate, window or subquery over a lambda's parameter"));
            } else {
                let known = self.captured.iter().position(|other| *other == expr);
                let position = self.values + known.unwrap_or(self.captured.len());
                self.captured.extend(known.is_none().then_some(expr));
                captures.extend((!captures.contains(&position)).then_some(position));
                capture_name(position)
            };
            Ok(Transformed::new(Expr::Column(Column::from_name(name)), true, TreeNodeRecursion::Jump))
        })?;
        self.bodies.push(body.data.clone());
        Ok(Lambda { body: body.data, returns: types::nested(&ty), captures, compiled: OnceLock::new() })
    }

    /// Finishes with a kernel whose leading arguments are the values. It must not treat the rest as strict.
    pub fn kernel(
        mut self,
        returns: DataType,
        body: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Typed> {
        let kernel = Kernel::new(self.call.name, returns, body).key(&format_args!("{}", self.identity()?));
        self.call.args.truncate(self.values);
        // A kernel reads the types of its arguments from their values.
        self.call.args.extend(self.captured.into_iter().map(|expr| Typed::new(expr, types::VOID)));
        let volatile = self.bodies.iter().any(Expr::is_volatile);
        Ok(if volatile { kernel.volatile() } else { kernel }.call(self.call.args))
    }

    /// The bodies as plans show them, and a hash of what that text leaves out.
    fn identity(&self) -> Result<String> {
        let mut hasher = DefaultHasher::new();
        self.bodies.hash(&mut hasher);
        for body in &self.bodies {
            body.apply(|expr| {
                if let Expr::ScalarFunction(call) = expr
                    && call.func.inner().is::<Kernel>()
                {
                    call.func.return_type(&[])?.hash(&mut hasher);
                }
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        let bodies: Vec<_> = self.bodies.iter().map(Expr::to_string).collect();
        Ok(format!("{} #{:x}", bodies.join("; "), hasher.finish()))
    }
}

fn invalid_lambda(message: String) -> datafusion::common::DataFusionError {
    error::analysis("INVALID_LAMBDA_FUNCTION_CALL", message)
}

pub(crate) fn comes_from_outside(expr: &Expr) -> bool {
    is_column_path(expr) || crate::typed::reads_input(expr)
}

fn parameter_name(position: usize) -> String {
    format!("x{position}")
}

fn capture_name(arg: usize) -> String {
    format!("arg{arg}")
}

/// A lambda that can be run on whole columns of parameters.
pub(super) struct Lambda {
    body: Expr,
    returns: DataType,
    /// The arguments of the kernel that the body reads.
    captures: Vec<usize>,
    /// Compiled on first use, when the types of the captured values are at hand.
    compiled: OnceLock<Arc<dyn PhysicalExpr>>,
}

impl Lambda {
    /// Runs the body once for each of `rows`, the rows of `args` that the parameters belong to.
    pub fn run(&self, args: &Args, rows: &[usize], parameters: &[ArrayRef]) -> Result<ArrayRef> {
        if rows.is_empty() {
            return Ok(new_empty_array(&self.returns));
        }
        let (mut fields, mut columns) = (Vec::new(), parameters.to_vec());
        for (position, column) in parameters.iter().enumerate() {
            fields.push(Field::new(parameter_name(position), column.data_type().clone(), true));
        }
        for &arg in &self.captures {
            let column = args.column(arg)?;
            fields.push(Field::new(capture_name(arg), column.array.data_type().clone(), true));
            columns.push(lists::pick(
                &column.array,
                &rows.iter().map(|row| column.index(*row)).collect::<Vec<_>>(),
            )?);
        }
        let schema = Arc::new(Schema::new(fields));
        let body = match self.compiled.get() {
            Some(body) => body,
            None => {
                let (props, context) = (ExecutionProps::new(), PhysicalPlanningContext::default());
                let input = DFSchema::try_from(Arc::clone(&schema))?;
                let body = create_physical_expr(&self.body, &input, &props, &context)?;
                self.compiled.get_or_init(|| body)
            }
        };
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        let batch = RecordBatch::try_new_with_options(schema, columns, &options)?;
        lists::nested(body.evaluate(&batch)?.into_array(rows.len())?)
    }
}
