//! Functions that yield rows. Each is an array with one item per row, which the planner unnests.

use arrow::datatypes::DataType;
use datafusion::logical_expr::Expr;

use super::access::computed_field;
use super::arrays::make_array;
use super::lists::{self, Lists, Shape};
use super::{make_struct, maps, mask_fields};
use crate::functions::{Call, json, variant};
use crate::origin::{Entry, Trace};
use crate::types::{self, INT};
use crate::{Env, Result, Typed, error};

type Generate = fn(Call) -> Result<Generator>;

pub(super) const FUNCTIONS: &[(&str, Generate)] = &[
    ("explode", explode),
    ("explode_outer", explode),
    ("inline", inline),
    ("inline_outer", inline),
    ("json_tuple", |call| Generator::of_structs(json::tuple_rows(call)?)),
    ("posexplode", posexplode),
    ("posexplode_outer", posexplode),
    ("stack", stack),
    ("variant_explode", |call| Generator::of_structs(variant::exploded(call)?)),
    ("variant_explode_outer", |call| Generator::of_structs(variant::exploded(call)?)),
];

/// The call of a generator.
#[derive(Clone, Debug)]
pub struct Generator {
    /// An array with an item for each row.
    pub rows: Typed,
    /// The default names of the columns.
    pub columns: Vec<String>,
    /// Whether an empty or NULL array yields one row of NULLs.
    pub outer: bool,
    /// Whether the columns are the fields of the item, or the item itself.
    spread: bool,
}

impl Generator {
    /// Rows whose one column is the item.
    pub(super) fn of_items(rows: Typed, name: &str) -> Self {
        Self { rows, columns: vec![name.to_owned()], outer: false, spread: false }
    }

    /// Rows whose columns are the fields of the structs in `rows`.
    fn of_structs(rows: Typed) -> Result<Self> {
        let fields = types::element_of(&rows.ty).and_then(types::fields_of);
        let fields = fields.ok_or_else(|| error::internal("the rows of a generator are not structs"))?;
        let columns = fields.iter().map(|field| field.name().clone()).collect();
        Ok(Self { rows, columns, outer: false, spread: true })
    }

    /// An output column, given the unnested item.
    pub fn column(&self, item: Expr, index: usize) -> Result<Typed> {
        let missing = || error::internal(format!("a generator has no column {index}"));
        let item = Typed::new(item, types::element_of(&self.rows.ty).ok_or_else(missing)?.clone());
        if !self.spread {
            return Ok(mask_fields(item));
        }
        let field = types::fields_of(&item.ty).and_then(|fields| fields.get(index)).ok_or_else(missing)?;
        let ty = field.data_type().clone();
        Ok(mask_fields(computed_field(item, index, ty)))
    }
}

/// The call of a generator, whose name may be in any case.
pub fn generator(name: &str, args: Vec<Typed>, env: &Env) -> Result<Generator> {
    let _trace = Trace::of(|| Entry::Generator(name.into()), &args, env);
    let Some((name, generate)) = FUNCTIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) else {
        crate::functions::kind(name).ok_or_else(|| crate::functions::unknown(name))?;
        return Err(error::analysis("UNSUPPORTED_GENERATOR", format!("`{name}` does not yield rows.")));
    };
    Ok(Generator { outer: name.ends_with("_outer"), ..generate(Call { name, args, env })? })
}

fn explode(mut call: Call) -> Result<Generator> {
    call.arity(1, 1)?;
    match call.ty(0) {
        DataType::Map(..) => Generator::of_structs(maps::entries(Call { name: "map_entries", ..call })?),
        DataType::List(_) => Ok(Generator::of_items(call.args.remove(0), "col")),
        _ => Err(call.wrong_type(0, "an ARRAY or a MAP")),
    }
}

fn posexplode(call: Call) -> Result<Generator> {
    call.arity(1, 1)?;
    let fields = match (call.element(0), call.key_value(0)) {
        (Ok(element), _) => vec![("pos", INT), ("col", element)],
        (_, Ok((key, value))) => vec![("pos", INT), ("key", key), ("value", value)],
        _ => return Err(call.wrong_type(0, "an ARRAY or a MAP")),
    };
    let of_map = fields.len() == 3;
    let row = types::structure(fields.into_iter().map(|(name, ty)| (name.to_owned(), ty)));
    Generator::of_structs(call.kernel(types::array(&row), move |a| {
        let all = Lists::arg(a, 0)?;
        let shape = Shape::like(a, &all)?;
        let items = shape.pick(&all.values)?;
        let columns = match of_map {
            true => vec![shape.indexes(), lists::child(&items, 0)?, lists::child(&items, 1)?],
            false => vec![shape.indexes(), items],
        };
        shape.list(lists::structure(&row, columns, None, shape.positions.len())?)
    })?)
}

fn inline(mut call: Call) -> Result<Generator> {
    call.arity(1, 1)?;
    if types::element_of(call.ty(0)).and_then(types::fields_of).is_none() {
        return Err(call.wrong_type(0, "an ARRAY of structs"));
    }
    Generator::of_structs(call.args.remove(0))
}

/// The most rows that `stack` pads with NULLs.
const MAX_STACK: i64 = 100_000;

fn stack(mut call: Call) -> Result<Generator> {
    call.arity(2, usize::MAX)?;
    call.expect(0, &INT)?;
    let limit = MAX_STACK.max(call.args.len() as i64);
    let Some(height) = call.constant_int(0)?.filter(|height| (1..=limit).contains(height)) else {
        let message = format!("The number of rows of `stack` must be from 1 to {limit}.");
        return Err(error::analysis("DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE", message));
    };
    let (height, width) = (height as usize, (call.args.len() - 1).div_ceil(height as usize));
    call.args.resize(1 + height * width, Typed::null(&types::VOID)?);
    for column in 0..width {
        let cells = (1 + column..call.args.len()).step_by(width);
        let first = cells.clone().map(|arg| call.ty(arg)).find(|ty| !ty.is_null());
        let ty = first.map_or(types::VOID, types::nested);
        cells.into_iter().try_for_each(|arg| call.expect(arg, &ty))?;
    }
    let row = |cells: &[Typed]| {
        make_struct((0..).map(|n| format!("col{n}")).zip(cells.to_vec()).collect(), call.env)
    };
    Generator::of_structs(make_array(
        call.args[1..].chunks(width).map(row).collect::<Result<_>>()?,
        call.env,
    )?)
}
