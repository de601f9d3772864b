//! Runs the integer ops of a body while compiling, on a row of elements at a time.

use matrix_dialects::{Op, Value, arith, arith::CmpIPredicate};
use std::collections::HashMap;

/// Gives a row of results from a row of each operand. All hold their integers sign-extended.
type Step = Box<dyn Fn(&[&[i64]], &mut [i64])>;

pub struct Evaluator<'c> {
    numbers: HashMap<Value<'c>, usize>,
    rows: Vec<Vec<i64>>,
    /// For each row, whether it changes from one run to the next.
    changes: Vec<bool>,
    /// Each has the numbers of its operands and of its result.
    steps: Vec<(Step, Vec<usize>, usize)>,
    length: usize,
}

impl<'c> Evaluator<'c> {
    pub fn new(length: usize) -> Self {
        Self {
            numbers: HashMap::new(),
            rows: Vec::new(),
            changes: Vec::new(),
            steps: Vec::new(),
            length,
        }
    }

    /// Makes room for a value that the caller fills in: once, or before each run if it `changes`.
    pub fn add_input(&mut self, value: Value<'c>, changes: bool) -> &mut [i64] {
        self.numbers.insert(value, self.rows.len());
        self.changes.push(changes);
        self.rows.push(vec![0; self.length]);
        self.row(value)
    }

    pub fn row(&mut self, value: Value<'c>) -> &mut [i64] {
        &mut self.rows[self.numbers[&value]]
    }

    /// `None` for an op that it doesn't know, or an operand that is neither known nor a constant.
    pub fn add_op(&mut self, op: Op<'c>) -> Option<()> {
        if op.is(arith::CONSTANT) {
            return Some(());
        }
        for operand in op.operands() {
            if !self.numbers.contains_key(&operand) {
                let number = operand.constant()?.integer()?;
                let number = wrap(number, bits(operand)?);
                self.add_input(operand, false).fill(number);
            }
        }
        let operands = Vec::from_iter(op.operands().iter().map(|it| self.numbers[it]));
        let (step, changes) = (step(op)?, operands.iter().any(|&i| self.changes[i]));
        self.add_input(op.result(), changes);
        let result = self.rows.len() - 1;
        match changes {
            true => self.steps.push((step, operands, result)),
            false => take(&mut self.rows, &step, &operands, result),
        }
        Some(())
    }

    pub fn run(&mut self) {
        for (step, operands, result) in &self.steps {
            take(&mut self.rows, step, operands, *result);
        }
    }
}

fn take(rows: &mut [Vec<i64>], step: &Step, operands: &[usize], result: usize) {
    let (earlier, later) = rows.split_at_mut(result);
    let operands = Vec::from_iter(operands.iter().map(|&i| &earlier[i][..]));
    step(&operands, &mut later[0]);
}

/// The width of an integer or an index.
pub fn bits(value: Value) -> Option<u32> {
    match value.ty() {
        ty if ty.is_index() => Some(64),
        ty => ty
            .bits()
            .filter(|it| ty.is_integer() && (1..=64).contains(it)),
    }
}

/// The low bits of a number, sign-extended.
pub fn wrap(number: i64, bits: u32) -> i64 {
    number << (64 - bits) >> (64 - bits)
}

/// A shift that is too far gives poison, for which any number may stand.
fn step(op: Op) -> Option<Step> {
    let (from, to) = (
        bits(*op.operands().first()?)?,
        bits(*op.results().first()?)?,
    );
    let unsigned = move |x: i64| x.cast_unsigned() << (64 - from) >> (64 - from);
    // A division by zero has to fail when the program runs.
    let divisor = op.operands().get(1).and_then(|it| it.constant()?.integer());
    let divides = divisor > Some(0);
    Some(match op.name() {
        arith::EXTSI | arith::TRUNCI | arith::INDEX_CAST => each(to, |x, _| x),
        arith::EXTUI | arith::INDEX_CASTUI => each(to, move |x, _| unsigned(x) as i64),
        arith::ADDI => each(to, i64::wrapping_add),
        arith::SUBI => each(to, i64::wrapping_sub),
        arith::MULI => each(to, i64::wrapping_mul),
        arith::ANDI => each(to, |x, y| x & y),
        arith::ORI => each(to, |x, y| x | y),
        arith::XORI => each(to, |x, y| x ^ y),
        arith::MINSI => each(to, i64::min),
        arith::MAXSI => each(to, i64::max),
        arith::SHLI => each(to, |x, y| x << (y & 63)),
        arith::SHRSI => each(to, |x, y| x >> (y & 63)),
        arith::SHRUI => each(to, move |x, y| (unsigned(x) >> (y & 63)) as i64),
        arith::DIVUI if divides => each(to, move |x, y| (unsigned(x) / y as u64) as i64),
        arith::REMUI if divides => each(to, move |x, y| (unsigned(x) % y as u64) as i64),
        arith::DIVSI if divides => each(to, |x, y| x / y),
        arith::REMSI if divides => each(to, |x, y| x % y),
        arith::CMPI => {
            let predicate = CmpIPredicate::of(op)?;
            // Sign extension keeps both orders.
            each(to, move |x, y| predicate.holds(x, y).into())
        }
        arith::SELECT => Box::new(|operands, results| {
            for (i, result) in results.iter_mut().enumerate() {
                *result = operands[if operands[0][i] != 0 { 1 } else { 2 }][i];
            }
        }),
        _ => return None,
    })
}

fn each(bits: u32, compute: impl Fn(i64, i64) -> i64 + 'static) -> Step {
    Box::new(move |operands, results| {
        let pairs = operands[0].iter().zip(operands[operands.len() - 1]);
        for (result, (&x, &y)) in results.iter_mut().zip(pairs) {
            *result = wrap(compute(x, y), bits);
        }
    })
}
