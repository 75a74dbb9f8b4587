//! The calls that make functions, and how each is made again.

use arrow::datatypes::DataType;
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{Expr, WindowFrame, expr_fn};
use serde::{Deserialize, Serialize};

use super::Remaker;
use super::lambda::Body;
use crate::cast::{self, Mode};
use crate::functions::{self, Argument, Modifiers, Over, SortKey};
use crate::ops::{self, BinaryOp, UnaryOp};
use crate::types::{BOOLEAN, IntervalFields};
use crate::{Env, Result, Typed, Zone, error};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub entry: Entry,
    pub args: Vec<Outline>,
    pub env: Option<Env>,
}

/// A function of this crate, with all its parameters but the expressions.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Entry {
    Call(String),
    /// Or a window function.
    Aggregate {
        name: String,
        distinct: bool,
        has_filter: bool,
        ignore_nulls: Option<bool>,
        /// With which argument each key is, if any, and whether it is ascending and has its NULLs first.
        within_group: Vec<(Outline, Option<usize>, bool, bool)>,
        /// Whether the window has an order, if there is one.
        over: Option<bool>,
    },
    HigherOrder {
        name: String,
        /// The parameters of each argument that is a lambda.
        lambdas: Vec<Option<Vec<String>>>,
        bodies: Vec<Body>,
    },
    Generator(String),
    TimeWindows,
    Subscript,
    Field(usize, DataType),
    Zip(Vec<String>),
    Struct(Vec<String>),
    MaskFields,
    VariantPath(String),
    FirstKnown,
    Binary(BinaryOp),
    Unary(UnaryOp),
    Canonical,
    SortKey,
    Opaque(DataType),
    Dated(DataType),
    Convert {
        to: DataType,
        fields: Option<IntervalFields>,
        is_lenient: bool,
        column: Option<String>,
        zone: Zone,
    },
}

/// What an entry can tell of an argument.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Outline {
    ty: DataType,
    fields: Option<IntervalFields>,
    constant: Option<(Spelling, Constant)>,
}

/// A bare integer has only the digits that it needs, and a cast is folded sooner than any other constant.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Spelling {
    Literal,
    Cast,
    Computed,
}

#[derive(Clone)]
struct Constant(ScalarValue);

impl Serialize for Constant {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let value =
            datafusion_proto::protobuf::ScalarValue::try_from(&self.0).map_err(serde::ser::Error::custom)?;
        to.serialize_bytes(&prost_of_plans::Message::encode_to_vec(&value))
    }
}

impl<'de> Deserialize<'de> for Constant {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let bytes = serde_bytes::ByteBuf::deserialize(from)?;
        let value: datafusion_proto::protobuf::ScalarValue =
            prost_of_plans::Message::decode(bytes.as_slice()).map_err(serde::de::Error::custom)?;
        ScalarValue::try_from(&value).map(Self).map_err(serde::de::Error::custom)
    }
}

impl Outline {
    pub fn of(value: &Typed) -> Self {
        let spelling = match value.expr {
            Expr::Literal(..) => Spelling::Literal,
            Expr::Cast(_) => Spelling::Cast,
            _ => Spelling::Computed,
        };
        let constant = value.fold().ok().flatten().map(|constant| (spelling, Constant(constant)));
        Self { ty: value.ty.clone(), fields: value.fields, constant }
    }

    /// An expression that an entry cannot tell from the original.
    fn stand_in(&self, name: String) -> Typed {
        let expr = match self.constant.clone() {
            None => Expr::Column(Column::new_unqualified(name)),
            Some((spelling, Constant(value))) => {
                let literal = Typed::literal(value);
                match spelling {
                    Spelling::Literal => literal.expr,
                    Spelling::Cast => expr_fn::cast(literal.expr, self.ty.clone()),
                    Spelling::Computed => ops::opaque(literal, self.ty.clone()).expr,
                }
            }
        };
        Typed::new(expr, self.ty.clone()).with_fields(self.fields)
    }
}

impl Entry {
    pub(super) fn aggregate(name: &str, args: &[Typed], modifiers: &Modifiers) -> Self {
        let Modifiers { distinct, filter, ignore_nulls, within_group, over } = modifiers;
        let key = |key: &SortKey| {
            let same = args.iter().position(|arg| *arg == key.value);
            (Outline::of(&key.value), same, key.ascending, key.nulls_first)
        };
        Self::Aggregate {
            name: name.into(),
            distinct: *distinct,
            has_filter: filter.is_some(),
            ignore_nulls: *ignore_nulls,
            within_group: within_group.iter().map(key).collect(),
            over: over.as_ref().map(|over| !over.order_by.is_empty()),
        }
    }
}

impl Origin {
    pub(super) fn run(self, remaker: &Remaker) -> Result<()> {
        let env = &Env { task: remaker.task, ..self.env.unwrap_or_default() };
        let args = self.args.iter().enumerate().map(|(at, arg)| arg.stand_in(format!("argument {at}")));
        let args: Vec<_> = args.collect();
        let mut rest = args.clone().into_iter();
        let mut next = || rest.next().ok_or_else(|| error::internal("an origin has lost an argument"));
        let column = |name: &str| Expr::Column(Column::new_unqualified(name));
        let named = |names: Vec<String>| names.into_iter().zip(args.clone()).collect();
        match self.entry {
            Entry::Call(name) => functions::call(&name, args, env)?,
            Entry::Aggregate { name, distinct, has_filter, ignore_nulls, within_group, over } => {
                let key =
                    |(at, (key, same, ascending, nulls_first)): (usize, (Outline, Option<usize>, _, _))| {
                        SortKey {
                            value: same
                                .map_or_else(|| key.stand_in(format!("key {at}")), |same| args[same].clone()),
                            ascending,
                            nulls_first,
                        }
                    };
                let over = over.map(|is_ordered| Over {
                    partition_by: Vec::new(),
                    order_by: Vec::from_iter(is_ordered.then(|| column("order").sort(true, true))),
                    frame: WindowFrame::new(is_ordered.then_some(false)),
                });
                let filter = has_filter.then(|| Typed::new(column("filter"), BOOLEAN));
                let within_group = within_group.into_iter().enumerate().map(key).collect();
                functions::window(
                    &name,
                    args,
                    Modifiers { distinct, filter, ignore_nulls, within_group, over },
                    env,
                )?
            }
            Entry::HigherOrder { name, lambdas, bodies } => {
                let argument = |lambda: Option<_>| match lambda {
                    Some(parameters) => Ok(Argument::Lambda(parameters)),
                    None => next().map(Argument::Value),
                };
                let mut bodies = bodies.into_iter();
                let mut plan = |_, variables: Vec<Typed>| {
                    let body = bodies.next().ok_or_else(|| error::internal("a lambda has lost its body"))?;
                    body.over(&variables, remaker)
                };
                functions::higher_order(
                    &name,
                    lambdas.into_iter().map(argument).collect::<Result<_>>()?,
                    env,
                    &mut plan,
                )?
            }
            Entry::Generator(name) => functions::generator(&name, args, env)?.rows,
            Entry::TimeWindows => functions::time_windows(args, env)?.rows,
            Entry::Subscript => functions::subscript(next()?, next()?, env)?,
            Entry::Field(position, ty) => functions::computed_field(next()?, position, ty),
            Entry::Zip(names) => functions::zip_arrays(named(names), env)?,
            Entry::Struct(names) => functions::make_struct(named(names), env)?,
            Entry::MaskFields => functions::mask_fields(next()?),
            Entry::VariantPath(path) => functions::variant_path(next()?, &path, env)?,
            Entry::FirstKnown => functions::first_known(next()?, next()?),
            Entry::Binary(op) => ops::binary(next()?, op, next()?, env)?,
            Entry::Unary(op) => ops::unary(op, next()?, env)?,
            Entry::Canonical => ops::canonical(next()?),
            Entry::SortKey => ops::sort_key(next()?)?,
            Entry::Opaque(to) => ops::opaque(next()?, to),
            Entry::Dated(to) => cast::dated(next()?, &to, env),
            Entry::Convert { to, fields, is_lenient, column, zone } => {
                let strict = column.as_deref().map_or(Mode::Explicit, Mode::Store);
                cast::convert(next()?, &to, fields, if is_lenient { Mode::Try } else { strict }, zone)?
            }
        };
        Ok(())
    }
}
