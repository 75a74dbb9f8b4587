//! Spark's operators. Each coerces its operands as Spark does.

mod arithmetic;
mod bitwise;
mod compare;
mod datetime;
mod logic;

use datafusion::common::DataFusionError;
use datafusion::logical_expr::{Expr, Operator};
use serde::{Deserialize, Serialize};

pub(crate) use self::arithmetic::{Arithmetic, Op, quotient, signed};
pub(crate) use self::bitwise::bit_not;
pub use self::compare::{between, comparable, group_key, in_list, sort_key};
pub(crate) use self::compare::{canonical, require_order};
pub use self::datetime::add_to_instant;
pub(crate) use self::logic::opaque;
pub use self::logic::{case, needs_guard, only_when};
use crate::origin::{Entry, Trace};
use crate::types::{self, BOOLEAN};
use crate::{Env, Result, Typed, error, functions};

/// An operator between two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    /// `/`
    Divide,
    /// `DIV`
    IntegerDivide,
    /// `%`
    Remainder,
    Eq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
    /// `<=>` and IS NOT DISTINCT FROM
    NullSafeEq,
    /// IS DISTINCT FROM
    Distinct,
    And,
    Or,
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
    /// `||`
    Concat,
}

/// An operator on one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UnaryOp {
    Plus,
    Minus,
    Not,
    BitNot,
    IsNull,
    IsNotNull,
    IsTrue,
    IsNotTrue,
    IsFalse,
    IsNotFalse,
    IsUnknown,
    IsNotUnknown,
}

/// `left op right`.
pub fn binary(left: Typed, op: BinaryOp, right: Typed, env: &Env) -> Result<Typed> {
    let _trace = Trace::of(|| Entry::Binary(op), [&left, &right], env);
    let arithmetic = |op, left, right| Arithmetic { op, lenient: false }.build(left, right, env);
    match op {
        BinaryOp::Add => arithmetic(Op::Add, left, right),
        BinaryOp::Subtract => arithmetic(Op::Subtract, left, right),
        BinaryOp::Multiply => arithmetic(Op::Multiply, left, right),
        BinaryOp::Divide => arithmetic(Op::Divide, left, right),
        BinaryOp::IntegerDivide => arithmetic(Op::Div, left, right),
        BinaryOp::Remainder => arithmetic(Op::Remainder, left, right),
        BinaryOp::Eq => compare::compare(left, Operator::Eq, right, env),
        BinaryOp::NotEq => compare::compare(left, Operator::NotEq, right, env),
        BinaryOp::Lt => compare::compare(left, Operator::Lt, right, env),
        BinaryOp::LtEq => compare::compare(left, Operator::LtEq, right, env),
        BinaryOp::Gt => compare::compare(left, Operator::Gt, right, env),
        BinaryOp::GtEq => compare::compare(left, Operator::GtEq, right, env),
        BinaryOp::NullSafeEq => compare::compare(left, Operator::IsNotDistinctFrom, right, env),
        BinaryOp::Distinct => compare::compare(left, Operator::IsDistinctFrom, right, env),
        BinaryOp::And => logic::connect(left, Operator::And, right, env),
        BinaryOp::Or => logic::connect(left, Operator::Or, right, env),
        BinaryOp::BitAnd => bitwise::combine(left, "&", right, env, |a, b| a & b),
        BinaryOp::BitOr => bitwise::combine(left, "|", right, env, |a, b| a | b),
        BinaryOp::BitXor => bitwise::combine(left, "^", right, env, |a, b| a ^ b),
        BinaryOp::ShiftLeft => functions::call("shiftleft", vec![left, right], env),
        BinaryOp::ShiftRight => functions::call("shiftright", vec![left, right], env),
        BinaryOp::ShiftRightUnsigned => functions::call("shiftrightunsigned", vec![left, right], env),
        BinaryOp::Concat => functions::call("concat", vec![left, right], env),
    }
}

/// `op value`.
pub fn unary(op: UnaryOp, value: Typed, env: &Env) -> Result<Typed> {
    let _trace = Trace::of(|| Entry::Unary(op), [&value], env);
    let test: fn(Box<Expr>) -> Expr = match op {
        UnaryOp::Plus => return functions::call("positive", vec![value], env),
        UnaryOp::Minus => return functions::call("negative", vec![value], env),
        UnaryOp::BitNot => return bit_not(value, env),
        UnaryOp::IsNull => return Ok(Typed::new(value.expr.is_null(), BOOLEAN)),
        UnaryOp::IsNotNull => return Ok(Typed::new(value.expr.is_not_null(), BOOLEAN)),
        UnaryOp::Not => Expr::Not,
        UnaryOp::IsTrue => Expr::IsTrue,
        UnaryOp::IsNotTrue => Expr::IsNotTrue,
        UnaryOp::IsFalse => Expr::IsFalse,
        UnaryOp::IsNotFalse => Expr::IsNotFalse,
        UnaryOp::IsUnknown => Expr::IsNull,
        UnaryOp::IsNotUnknown => Expr::IsNotNull,
    };
    let context = if op == UnaryOp::Not { "NOT" } else { "IS" };
    Ok(Typed::new(test(Box::new(logic::truth(value, context, env)?.expr)), BOOLEAN))
}

/// The error for an operator that does not take these types.
fn mismatch(left: &Typed, symbol: &str, right: &Typed) -> DataFusionError {
    let (left, right) = (types::sql_name(&left.ty), types::sql_name(&right.ty));
    let condition = if left == right { "BINARY_OP_WRONG_TYPE" } else { "BINARY_OP_DIFF_TYPES" };
    let message =
        format!("Cannot apply `{symbol}` to {left} and {right}. Cast the operands to types that it takes.");
    error::analysis(&format!("DATATYPE_MISMATCH.{condition}"), message)
}
