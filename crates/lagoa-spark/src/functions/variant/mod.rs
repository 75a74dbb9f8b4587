//! The VARIANT functions. The `parquet-variant` crate reads and writes the encoding; the rules are Spark's.

mod cast;
mod edit;
mod node;
mod scalar;
mod seek;

pub use cast::{cast_from_variant, cast_to_variant};
pub(super) use node::Node;
pub use scalar::to_json;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::DataFusionError;
use parquet_variant::Variant;

use self::cast::Target;
use self::node::decode;
use self::scalar::Scalar;
use self::seek::Seeker;
use super::collection::lists::{Lists, is_valid};
use super::document::path::Paths;
use super::document::{Sink, excerpt, infer};
use super::json::tape::{Syntax, Tape};
use super::{Call, Modifiers, Table};
use crate::cast::{Mode, can_cast};
use crate::kernel::{Args, Kernel, Strings, Values};
use crate::origin::{Entry, Trace};
use crate::types::{self, BOOLEAN, INT, STRING, VOID};
use crate::{Env, Result, Typed, ddl, error};

pub(super) const FUNCTIONS: Table = &[
    ("is_valid_variant", is_valid_variant),
    ("is_variant_null", is_variant_null),
    ("parse_json", parse_json),
    ("schema_of_variant", schema_of_variant),
    ("to_variant_object", to_variant_object),
    ("try_parse_json", parse_json),
    ("try_variant_array_append", edit::put),
    ("try_variant_get", variant_get),
    ("try_variant_insert", edit::put),
    ("try_variant_set", edit::put),
    ("variant_array_append", edit::put),
    ("variant_delete", edit::delete),
    ("variant_get", variant_get),
    ("variant_insert", edit::put),
    ("variant_set", edit::put),
    ("variant_strip_nulls", edit::strip_nulls),
];

/// Checks the number of arguments, and that the first is a VARIANT.
fn takes_variant(call: &mut Call, min: usize, max: usize) -> Result<()> {
    call.arity(min, max)?;
    if call.ty(0).is_null() {
        call.args[0] = Typed::null(&types::variant())?;
    }
    call.expect(0, &types::variant())
}

/// The first argument's value in a row.
fn first(a: &Args, row: usize) -> Result<Option<Variant<'_, '_>>> {
    let column = a.column(0)?;
    decode(&column.array, column.index(row))
}

type Visit<'a, 'b> = &'b mut dyn FnMut(usize, Variant<'a, 'a>, &mut Sink) -> Result<()>;

/// Builds the result from the first argument's value in each row. A row to which nothing is appended is NULL.
fn each_variant<'a>(a: &'a Args, visit: Visit<'a, '_>) -> Result<ArrayRef> {
    let (nulls, mut sink) = (a.nulls(), Sink::new(&a.returns));
    for row in 0..a.rows {
        if is_valid(&nulls, row)
            && let Some(value) = first(a, row)?
        {
            visit(row, value, &mut sink)?;
        }
        if sink.len() == row {
            sink.push_null();
        }
    }
    sink.finish()
}

fn parse_json(mut call: Call) -> Result<Typed> {
    call.arity(1, 1)?;
    call.expect(0, &STRING)?;
    let strict = call.name == "parse_json";
    call.kernel(types::variant(), move |a| {
        let (texts, mut tape, mut sink) = (a.str(0)?, Tape::new(Syntax::default()), Sink::new(&a.returns));
        for row in 0..a.rows {
            let Some(text) = texts.get(row) else {
                sink.push_null();
                continue;
            };
            match tape.parse(text).map(Node::of_json) {
                Some(Ok(node)) => node.push_to(&mut sink)?,
                _ if !strict => sink.push_null(),
                failed => {
                    let fault = if failed.is_some() { "repeats a key" } else { "is not JSON" };
                    let message = format!("The text {} {fault}.", excerpt(text));
                    return Err(error::with_try("MALFORMED_RECORD_IN_PARSING", message, "try_parse_json"));
                }
            }
        }
        sink.finish()
    })
}

fn holds(ty: &DataType) -> bool {
    can_cast(&types::variant(), ty, Mode::Explicit)
}

fn to_variant_object(call: Call) -> Result<Typed> {
    call.arity(1, 1)?;
    if !call.ty(0).is_nested() || types::is_variant(call.ty(0)) || !holds(call.ty(0)) {
        return Err(
            call.wrong_type(0, "a STRUCT, an ARRAY or a MAP with STRING keys, of types that a variant holds")
        );
    }
    call.kernel(types::variant(), |a| cast_to_variant(&a.array(0)?))
}

fn is_variant_null(mut call: Call) -> Result<Typed> {
    takes_variant(&mut call, 1, 1)?;
    call.kernel(BOOLEAN, |a| {
        a.with_nulls().bools(|row| Ok(Some(matches!(first(a, row)?, Some(Variant::Null)))))
    })
}

fn is_valid_variant(mut call: Call) -> Result<Typed> {
    takes_variant(&mut call, 1, 1)?;
    call.kernel(BOOLEAN, |a| a.bools(|row| Ok(Some(first(a, row).is_ok()))))
}

/// `base:path`, with the path as `variant_get` takes it.
pub fn variant_path(base: Typed, path: &str, env: &Env) -> Result<Typed> {
    let _trace = Trace::of(|| Entry::VariantPath(path.into()), [&base], env);
    if !types::is_variant(&base.ty) {
        let given = types::sql_name(&base.ty);
        let message =
            format!("The `:` operator takes a VARIANT, but this is {given}. Use `parse_json` to make one.");
        return Err(error::analysis("COLUMN_IS_NOT_VARIANT_TYPE", message));
    }
    variant_get(Call { name: "variant_get", args: vec![base, Typed::literal(path)], env })
}

fn invalid_path(function: &str, path: &str) -> DataFusionError {
    let message = format!(
        "{} is not a path for `{function}`. Write one such as $.items[0]['unit price'].",
        excerpt(path)
    );
    error::runtime("INVALID_VARIANT_PATH", message)
}

fn variant_get(mut call: Call) -> Result<Typed> {
    takes_variant(&mut call, 2, 3)?;
    call.expect(1, &STRING)?;
    let ty = if call.args.len() > 2 { call.spelled_type(2)? } else { types::variant() };
    if !holds(&ty) {
        let message = format!("A variant cannot be cast to {}.", types::sql_name(&ty));
        return Err(error::analysis("DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION", message));
    }
    let name = call.name;
    let target =
        Target { try_form: (name == "variant_get").then_some("try_variant_get"), zone: call.env.zone };
    call.kernel(ty, move |a| {
        let (texts, mut paths, mut found) = (a.str(1)?, Paths::new(true), Vec::with_capacity(a.rows));
        let (variants, nulls) = (a.column(0)?, a.nulls());
        let mut seeker = Seeker::new(&variants.array)?;
        for row in 0..a.rows {
            found.push(match texts.get(row).filter(|_| is_valid(&nulls, row)) {
                Some(text) => seeker
                    .get(variants.index(row), paths.get(text).ok_or_else(|| invalid_path(name, text))?)?,
                None => None,
            });
        }
        target.column(&found, &a.returns)
    })
}

/// The rows of `variant_explode`, as an array of structs.
pub(super) fn exploded(mut call: Call) -> Result<Typed> {
    takes_variant(&mut call, 1, 1)?;
    let row =
        [("pos", INT), ("key", STRING), ("value", types::variant())].map(|(name, ty)| (name.to_owned(), ty));
    call.kernel(types::array(&types::structure(row)), |a| {
        each_variant(a, &mut |_, value, sink| {
            let members: Vec<_> = match value {
                Variant::Object(object) => object.iter().map(|(key, value)| (Some(key), value)).collect(),
                Variant::List(list) => list.iter().map(|value| (None, value)).collect(),
                _ => Vec::new(),
            };
            let rows = &mut sink.children[0];
            for (position, (key, value)) in (0_i32..).zip(members) {
                rows.field(0).push_int(position);
                key.inspect(|key| rows.field(1).push_bytes(key.as_bytes()));
                Node::Leaf(value).push_to(rows.field(2))?;
                rows.end_struct();
            }
            sink.end_list();
            Ok(())
        })
    })
}

fn schema_of_variant(mut call: Call) -> Result<Typed> {
    takes_variant(&mut call, 1, 1)?;
    call.kernel(STRING, |a| a.strings(|row| Ok(first(a, row)?.map(|value| spell(&type_of(&value))))))
}

/// `schema_of_variant_agg`: the distinct schemas of a group, merged.
pub(super) fn schema_of_variant_agg(call: Call, modifiers: Modifiers) -> Result<Typed> {
    let env = call.env;
    let schemas = schema_of_variant(call)?;
    let merge = Kernel::new("merge_schemas", STRING, |a| {
        let sets = Lists::arg(a, 0)?;
        let schemas = Strings::of(&sets.values).ok_or_else(|| error::internal("schemas are not strings"))?;
        a.with_nulls().strings(|row| {
            let merge = |ty, at| Ok(infer::merge(&ty, &ddl::parse(schemas.item(at))?, &types::variant()));
            sets.at(row).try_fold(VOID, merge).map(|ty| Some(spell(&ty)))
        })
    });
    Ok(merge.call(vec![super::aggregate("collect_set", vec![schemas], modifiers, env)?]))
}

fn type_of(value: &Variant) -> DataType {
    match (value, Scalar::of(value)) {
        (Variant::Object(object), _) => {
            types::structure(object.iter().map(|(key, value)| (key.to_owned(), type_of(&value))))
        }
        (Variant::List(list), _) => types::array(
            &list.iter().fold(VOID, |ty, next| infer::merge(&ty, &type_of(&next), &types::variant())),
        ),
        (_, Some((DataType::Decimal128(_, scale), Scalar::Integer(unscaled)))) => {
            let digits = unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
            types::decimal(digits.max(scale as u8), scale)
        }
        (_, scalar) => scalar.map_or(VOID, |(ty, _)| ty),
    }
}

fn spell(ty: &DataType) -> String {
    if let Some(fields) = types::fields_of(ty) {
        let fields =
            fields.iter().map(|f| format!("{}: {}", types::quote_if_needed(f.name()), spell(f.data_type())));
        return format!("OBJECT<{}>", fields.collect::<Vec<_>>().join(", "));
    }
    types::element_of(ty).map_or_else(|| types::sql_name(ty), |element| format!("ARRAY<{}>", spell(element)))
}
