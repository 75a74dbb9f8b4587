//! Random numbers. A seed gives the sequence that Spark gives in its first partition.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};

use super::{Call, Table};
use crate::cast::{Mode, cast};
use crate::kernel::Kernel;
use crate::ops::{self, BinaryOp};
use crate::types::{self, DOUBLE};
use crate::{Result, Typed, coerce};

pub(super) const FUNCTIONS: Table =
    &[("rand", rand), ("random", rand), ("randn", rand), ("randstr", randstr), ("uniform", uniform)];

/// Spark's xorshift generator, with the methods of `java.util.Random`.
pub(crate) struct XorShift {
    state: u64,
    spare_gaussian: Option<f64>,
}

impl XorShift {
    /// Without a seed, the sequence differs every time.
    pub fn new(seed: Option<i64>) -> Self {
        let bytes = seed.map_or_else(|| RandomState::new().hash_one(0), |seed| seed as u64).to_be_bytes();
        let hash = |start| murmur3::murmur3_32(&mut bytes.as_slice(), start).unwrap_or(start);
        let low = hash(0x3c07_4a61);
        Self { state: u64::from(hash(low)) << 32 | u64::from(low), spare_gaussian: None }
    }

    /// A number of `count` bits, at most 32.
    pub fn bits(&mut self, count: u32) -> u64 {
        self.state ^= self.state << 21;
        self.state ^= self.state >> 35;
        self.state ^= self.state << 4;
        self.state & ((1 << count) - 1)
    }

    fn double(&mut self) -> f64 {
        ((self.bits(26) << 27) + self.bits(27)) as f64 / (1_u64 << 53) as f64
    }

    /// Marsaglia's polar method, which makes two at a time.
    fn gaussian(&mut self) -> f64 {
        if let Some(spare) = self.spare_gaussian.take() {
            return spare;
        }
        loop {
            let (x, y) = (2.0 * self.double() - 1.0, 2.0 * self.double() - 1.0);
            let square = x * x + y * y;
            if square < 1.0 && square != 0.0 {
                let factor = (-2.0 * super::strict::ln(square) / square).sqrt();
                self.spare_gaussian = Some(y * factor);
                return x * factor;
            }
        }
    }
}

fn rand(call: Call) -> Result<Typed> {
    call.arity(0, 1)?;
    let seed =
        (call.args.len() == 1).then(|| call.constant_int(0)).transpose()?.map(Option::unwrap_or_default);
    let next = if call.name == "randn" { XorShift::gaussian } else { XorShift::double };
    let generator = XorShift::new(seed.map(|seed| seed.wrapping_add(call.env.task)));
    let (key, generator) = (generator.state, Mutex::new(generator));
    let kernel = Kernel::new(call.name, DOUBLE, move |a| {
        let mut generator = generator.lock().unwrap_or_else(PoisonError::into_inner);
        a.doubles(|_| Ok(Some(next(&mut generator))))
    });
    Ok(kernel.key(&key).volatile().call(vec![]))
}

fn randstr(mut call: Call) -> Result<Typed> {
    const POOL: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    call.takes_some(1, &[types::INT, types::BIGINT])?;
    let length = call.constant_int(0)?.unwrap_or(0);
    if length < 0 {
        return Err(call.wrong_type(0, "at least 0"));
    }
    let seed =
        (call.args.len() == 2).then(|| call.constant_int(1)).transpose()?.map(Option::unwrap_or_default);
    let generator = XorShift::new(seed.map(|seed| seed.wrapping_add(call.env.task)));
    let (key, generator) = ((length, generator.state), Mutex::new(generator));
    let kernel = Kernel::new(call.name, types::STRING, move |a| {
        let mut generator = generator.lock().unwrap_or_else(PoisonError::into_inner);
        let mut next = || char::from(POOL[(generator.bits(32) as i32 % 62).unsigned_abs() as usize]);
        a.strings(|_| Ok(Some((0..length).map(|_| next()).collect::<String>())))
    });
    Ok(kernel.key(&key).volatile().call(vec![]))
}

fn uniform(mut call: Call) -> Result<Typed> {
    call.arity(2, 3)?;
    for end in 0..2 {
        call.constant(end)?;
        if !call.ty(end).is_null() {
            call.coerce_numeric(end)?;
        }
    }
    let (env, seed) = (call.env, call.args.split_off(2));
    let ty = match (call.ty(0), call.ty(1)) {
        (low, high)
            if types::is_float(low) && types::is_float(high)
                || types::is_integral(low) && types::is_integral(high) =>
        {
            coerce::common_type(low, high).unwrap_or(DOUBLE)
        }
        (low, high) if low.is_null() || high.is_null() || *low == DOUBLE || *high == DOUBLE => DOUBLE,
        (low, high) if types::is_float(low) || types::is_float(high) => types::FLOAT,
        (low, high) if types::is_decimal(low) && types::is_decimal(high) => {
            coerce::common_type(low, high).unwrap_or(DOUBLE)
        }
        (low, high) => if types::is_decimal(low) { low } else { high }.clone(),
    };
    call.takes(&[DOUBLE, DOUBLE])?;
    let (high, low) = (call.args.remove(1), call.args.remove(0));
    let width = ops::binary(high, BinaryOp::Subtract, low.clone(), env)?;
    let offset =
        ops::binary(width, BinaryOp::Multiply, rand(Call { name: "uniform", args: seed, env })?, env)?;
    cast(ops::binary(low, BinaryOp::Add, offset, env)?, &ty, Mode::Explicit, env)
}

/// `java.util.Random`.
pub(super) struct JavaRandom(u64);

impl JavaRandom {
    const MULTIPLIER: u64 = 0x5_DEEC_E66D;

    pub fn new(seed: i64) -> Self {
        Self(seed as u64 ^ Self::MULTIPLIER)
    }

    pub fn bits(&mut self, count: u32) -> u64 {
        self.0 = self.0.wrapping_mul(Self::MULTIPLIER).wrapping_add(11) % (1 << 48);
        self.0 >> (48 - count)
    }

    pub fn double(&mut self) -> f64 {
        (self.bits(26) << 27 | self.bits(27)) as f64 / (1_u64 << 53) as f64
    }
}
