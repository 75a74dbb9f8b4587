//! `shuffle`. A seed gives Spark's permutations for one partition, so the generator is the one Spark uses.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};

use super::arrays::select;
use super::lists::Lists;
use crate::functions::Call;
use crate::kernel::Kernel;
use crate::{Result, Typed, types};

pub(super) fn shuffle(mut call: Call) -> Result<Typed> {
    call.arity(1, 2)?;
    let ty = types::array(&call.element_or_void(0)?);
    let given = (call.args.len() > 1).then(|| call.constant_int(1)).transpose()?;
    let seed = given.map_or_else(
        || RandomState::new().hash_one(0),
        |seed| seed.unwrap_or(0).wrapping_add(call.env.task) as u64,
    );
    call.args.truncate(1);
    let random = Mutex::new(MersenneTwister::new(seed));
    let kernel = Kernel::new(call.name, ty, move |a| {
        let (arrays, mut random) = (Lists::arg(a, 0)?, random.lock().unwrap_or_else(PoisonError::into_inner));
        select(a, &arrays, &mut |row, out| {
            let start = out.len();
            for (index, at) in arrays.at(row).enumerate() {
                out.push(at);
                out.swap(start + index, start + random.below(index as u32 + 1) as usize);
            }
        })
    });
    Ok(kernel.key(&seed).volatile().call(call.args))
}

const WORDS: usize = 624;

/// MT19937, seeded with the two halves of a 64-bit number.
struct MersenneTwister {
    state: Vec<u32>,
    next: usize,
}

impl MersenneTwister {
    fn new(seed: u64) -> Self {
        let spread = |word: u32, by: u32| (word ^ (word >> 30)).wrapping_mul(by);
        let mut state = vec![19_650_218; WORDS];
        for at in 1..WORDS {
            state[at] = spread(state[at - 1], 1_812_433_253).wrapping_add(at as u32);
        }
        for round in 0..2 * WORDS - 1 {
            let (at, half) = (round % (WORDS - 1) + 1, round % 2);
            state[at] = if round < WORDS {
                let key = [(seed >> 32) as u32, seed as u32][half].wrapping_add(half as u32);
                (state[at] ^ spread(state[at - 1], 1_664_525)).wrapping_add(key)
            } else {
                (state[at] ^ spread(state[at - 1], 1_566_083_941)).wrapping_sub(at as u32)
            };
            if at == WORDS - 1 {
                state[0] = state[at];
            }
        }
        state[0] = 1 << 31;
        Self { state, next: 0 }
    }

    fn word(&mut self) -> u32 {
        let at = self.next;
        self.next = (at + 1) % WORDS;
        let joined = self.state[at] & (1 << 31) | self.state[self.next] & !(1 << 31);
        let mut word = self.state[(at + 397) % WORDS] ^ (joined >> 1) ^ ((joined & 1) * 0x9908_b0df);
        self.state[at] = word;
        word ^= word >> 11;
        word ^= (word << 7) & 0x9d2c_5680;
        word ^= (word << 15) & 0xefc6_0000;
        word ^ (word >> 18)
    }

    /// Java's `nextInt(bound)`.
    fn below(&mut self, bound: u32) -> u32 {
        loop {
            let bits = self.word() >> 1;
            if bound.is_power_of_two() {
                return ((u64::from(bound) * u64::from(bits)) >> 31) as u32;
            }
            if bits - bits % bound + (bound - 1) < 1 << 31 {
                return bits % bound;
            }
        }
    }
}
