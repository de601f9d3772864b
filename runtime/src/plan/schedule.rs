//! Evaluates a function's steps for one call, so that every refusal comes before any dispatch.

use std::collections::BTreeMap;

use super::hazards::{place_barriers, share_temporaries};
use super::launch::{ArgumentView, Launch, Storage};
use super::{Buffer, Dispatch, Expr, Function, Kernel, LaunchPlan, Step, Word, damaged};
use crate::array::byte_count;
use crate::profile::Profile;
use crate::{ElementType, Error, ParameterKind, Result};

/// The host unrolls loops into one command buffer, so their length needs a bound.
const MOST_STEPS: usize = 1 << 20;

const MOST_ELEMENTS: u64 = 1 << 31;

/// Every Vulkan device can bind a buffer from a multiple of this.
pub(crate) const BINDING_ALIGNMENT: u64 = 256;

/// The dispatches of one call, and the memory that they need.
#[derive(Debug, Default)]
pub(crate) struct Schedule {
    pub launches: Vec<Launch>,
    pub result_shapes: Vec<Vec<usize>>,
    /// The size of each scratch buffer. Temporaries whose uses do not overlap share one.
    pub scratch_bytes: Vec<u64>,
    /// The numbers for which push constants have no room.
    pub words: Vec<u8>,
    pub flag_bytes: u64,
    /// The offset of each assertion's flag and its message, in the order in which they run.
    pub assertions: Vec<(u64, String)>,
}

impl Schedule {
    /// `written_slots` says which of its buffers each kernel may write.
    pub fn new(
        plan: &LaunchPlan,
        written_slots: &[Vec<bool>],
        function: &Function,
        arguments: &[ArgumentView],
        device: &Profile,
    ) -> Result<Self> {
        let mut call = Call {
            plan,
            function,
            arguments,
            device,
            variables: BTreeMap::new(),
            temporary_bytes: BTreeMap::new(),
            schedule: Self::default(),
            steps_taken: 0,
        };
        call.run(&function.steps)?;
        let result_shapes = call.result_shapes()?;
        let launches = &mut call.schedule.launches;
        place_barriers(launches, written_slots, arguments);
        Ok(Self {
            result_shapes,
            scratch_bytes: share_temporaries(launches, &call.temporary_bytes),
            ..call.schedule
        })
    }
}

struct Call<'a> {
    plan: &'a LaunchPlan,
    function: &'a Function,
    arguments: &'a [ArgumentView],
    device: &'a Profile,
    variables: BTreeMap<usize, i64>,
    temporary_bytes: BTreeMap<usize, u64>,
    schedule: Schedule,
    steps_taken: usize,
}

impl Call<'_> {
    fn run(&mut self, steps: &[Step]) -> Result<()> {
        self.steps_taken += 1 + steps.len();
        if self.steps_taken > MOST_STEPS {
            return Err(self.refusal(format!(
                "its loops take more than {MOST_STEPS} steps on the host"
            )));
        }
        steps.iter().try_for_each(|step| self.step(step))
    }

    fn step(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::Require {
                condition,
                message,
                values,
            } => self.require(condition, message, values)?,
            Step::Set { variable, value } => {
                self.variables.insert(*variable, self.value(value)?);
            }
            Step::Reserve { temporary, bytes } => {
                let bytes = self.size(bytes)? as u64;
                self.check_bytes(bytes, "a temporary")?;
                let reserved = self.temporary_bytes.entry(*temporary).or_default();
                *reserved = bytes.max(*reserved);
            }
            Step::Dispatch(dispatch) => self.dispatch(dispatch)?,
            Step::For {
                variable,
                from,
                to,
                by,
                steps,
            } => {
                let by = self.value(by)?;
                if by < 1 {
                    return Err(self.refusal(format!("a loop's step is {by}")));
                }
                for counter in (self.value(from)?..self.value(to)?).step_by(by as usize) {
                    self.variables.insert(*variable, counter);
                    self.run(steps)?;
                }
            }
            Step::If {
                condition,
                then,
                otherwise,
            } => {
                self.run(if self.value(condition)? != 0 {
                    then
                } else {
                    otherwise
                })?;
            }
        }
        Ok(())
    }

    fn require(&self, condition: &Expr, message: &str, values: &[Expr]) -> Result<()> {
        if self.value(condition)? != 0 {
            return Ok(());
        }
        let mut message = message.to_owned();
        for value in values {
            message = message.replacen("{}", &self.value(value)?.to_string(), 1);
        }
        Err(self.refusal(message))
    }

    fn dispatch(&mut self, dispatch: &Dispatch) -> Result<()> {
        let name = &dispatch.kernel;
        let mut kernels = self.plan.kernels.iter().enumerate();
        let (index, kernel) = kernels
            .find(|(_, x)| x.name == *name)
            .ok_or_else(|| damaged(format!("there is no kernel '{name}'")))?;
        let mut grid = [0; 3];
        for (axis, limit) in self.device.limits.workgroup_count.into_iter().enumerate() {
            let count = self.size(&dispatch.grid[axis])?;
            grid[axis] = u32::try_from(count).ok().filter(|&count| count <= limit).ok_or_else(|| {
                self.device.unsuited(format!("the kernel '{name}' needs {count} workgroups along one axis, and the limit is {limit}"))
            })?;
        }
        if grid.contains(&0) {
            return Ok(());
        }
        let mut push_constants = self.words(&dispatch.push_constants)?;
        if (push_constants.len() as u64) < kernel.push_constant_bytes {
            return Err(damaged(format!(
                "the kernel '{name}' gets too few push constants"
            )));
        }
        push_constants.truncate(kernel.push_constant_bytes.next_multiple_of(4) as usize);
        let buffers = self.buffers(kernel, dispatch)?;
        self.schedule.launches.push(Launch {
            kernel: index,
            grid,
            buffers,
            push_constants,
            waits: false,
        });
        Ok(())
    }

    fn buffers(&mut self, kernel: &Kernel, dispatch: &Dispatch) -> Result<Vec<Storage>> {
        let storage = kernel.slots.iter().map(|slot| {
            let binding = dispatch
                .bindings
                .iter()
                .find(|x| (x.set, x.binding) == (slot.set, slot.binding));
            let unbound = || {
                damaged(format!(
                    "the kernel '{}' gets no buffer at binding {}",
                    kernel.name, slot.binding
                ))
            };
            self.storage(&binding.ok_or_else(unbound)?.buffer)
        });
        storage.collect()
    }

    fn storage(&mut self, buffer: &Buffer) -> Result<Storage> {
        let signature = &self.function.signature;
        Ok(match *buffer {
            Buffer::Argument(i)
                if signature
                    .arguments
                    .get(i)
                    .is_some_and(|x| x.kind != ParameterKind::Scalar) =>
            {
                let (bytes, element) = (
                    self.arguments[i].buffer_bytes,
                    signature.arguments[i].element,
                );
                self.check_array(bytes, element, &format!("argument {i}"))?;
                Storage::Argument(i)
            }
            Buffer::Result(i) if i < signature.results.len() => Storage::Result(i),
            Buffer::Temporary(i) if self.temporary_bytes.contains_key(&i) => Storage::Scratch(i),
            Buffer::Constant(i) if i < self.plan.constants.len() => {
                self.check_bytes(self.plan.constants[i].bytes()?.len() as u64, "a constant")?;
                Storage::Constant(i)
            }
            Buffer::Words(ref words) => {
                let (words, all) = (self.words(words)?, &mut self.schedule.words);
                let (offset, bytes) = (all.len() as u64, words.len() as u64);
                all.extend(words);
                all.resize((offset + room_for(bytes)) as usize, 0);
                Storage::Words { offset, bytes }
            }
            Buffer::Assertions(ref messages) => {
                let (offset, bytes) = (self.schedule.flag_bytes, 4 * messages.len() as u64);
                let offsets = (offset..).step_by(4);
                (self.schedule.assertions).extend(offsets.zip(messages.iter().cloned()));
                self.schedule.flag_bytes += room_for(bytes);
                Storage::Flags { offset, bytes }
            }
            _ => return Err(damaged(format!("there is no buffer {buffer:?}"))),
        })
    }

    fn words(&self, words: &[Word]) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for word in words {
            let value = match word {
                Word::Index(expr) => {
                    let value = self.value(expr)?;
                    i32::try_from(value).map_err(|_| {
                        self.refusal(format!(
                            "kernels index in 32 bits, and {value} does not fit"
                        ))
                    })?
                }
                Word::Low(expr) => self.value(expr)? as i32,
                Word::High(expr) => (self.value(expr)? >> 32) as i32,
            };
            bytes.extend(value.to_le_bytes());
        }
        Ok(bytes)
    }

    fn result_shapes(&self) -> Result<Vec<Vec<usize>>> {
        let Function {
            signature,
            result_shapes,
            ..
        } = self.function;
        if result_shapes.len() != signature.results.len() {
            return Err(damaged("every result needs a shape"));
        }
        let shapes = result_shapes
            .iter()
            .zip(&signature.results)
            .map(|(sizes, result)| {
                let shape = sizes
                    .iter()
                    .map(|size| self.size(size))
                    .collect::<Result<Vec<_>>>()?;
                if !result.accepts(result.element, &shape) {
                    return Err(self.refusal(format!(
                        "a result of type {result} would have the shape {shape:?}"
                    )));
                }
                let bytes = byte_count(result.element, &shape).unwrap_or(usize::MAX);
                self.check_array(bytes as u64, result.element, "a result")?;
                Ok(shape)
            });
        shapes.collect()
    }

    fn check_array(&self, bytes: u64, element: ElementType, what: &str) -> Result<()> {
        self.check_bytes(bytes, what)?;
        match bytes / element.bytes() as u64 {
            count if count > MOST_ELEMENTS => Err(self.refusal(format!(
                "kernels index in 32 bits, and {what} has {count} elements"
            ))),
            _ => Ok(()),
        }
    }

    fn check_bytes(&self, bytes: u64, what: &str) -> Result<()> {
        let limit = self.device.limits.buffer_bytes;
        if bytes > limit {
            return Err(self.device.unsuited(format!(
                "{what} takes {bytes} bytes, and a buffer's limit is {limit}"
            )));
        }
        Ok(())
    }

    fn size(&self, expr: &Expr) -> Result<usize> {
        let value = self.value(expr)?;
        usize::try_from(value).map_err(|_| self.refusal(format!("a size is {value}")))
    }

    fn value(&self, expr: &Expr) -> Result<i64> {
        let argument = |i: &usize| self.arguments.get(*i);
        let leaf = match expr {
            Expr::Number(value) => Some(*value),
            Expr::Size(i, dimension) => argument(i)
                .and_then(|x| x.shape.get(*dimension))
                .map(|&size| size as i64),
            Expr::Stride(i, dimension) => {
                argument(i).and_then(|x| x.strides.get(*dimension)).copied()
            }
            Expr::Offset(i) => argument(i).map(|x| x.offset),
            Expr::Bytes(i) => argument(i).map(|x| x.buffer_bytes as i64),
            Expr::Scalar(i) => argument(i).and_then(|x| x.scalar),
            Expr::Variable(i) => self.variables.get(i).copied(),
            Expr::Select(operands) => {
                let [condition, then, otherwise] = &**operands;
                return self.value(if self.value(condition)? != 0 {
                    then
                } else {
                    otherwise
                });
            }
            Expr::Binary(operator, x, y) => {
                let (x, y) = (self.value(x)?, self.value(y)?);
                let undefined =
                    || self.refusal(format!("{operator:?} of {x} and {y} has no 64-bit result"));
                return operator.apply(x, y).ok_or_else(undefined);
            }
        };
        leaf.ok_or_else(|| damaged(format!("{expr:?} has no value")))
    }

    fn refusal(&self, reason: String) -> Error {
        Error::Argument(format!(
            "@{} cannot take these arguments: {reason}",
            self.function.signature.name
        ))
    }
}

/// What a binding takes of a buffer that it shares with others.
fn room_for(bytes: u64) -> u64 {
    bytes.max(1).next_multiple_of(BINDING_ALIGNMENT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_array_that_32_bits_cannot_index_is_refused() {
        let plan = r#"{"version": 1, "module": "", "features": [], "subgroup_size": 32, "kernels": [],
            "functions": [{"steps": [], "result_shapes": [[3000000000]], "signature":
                {"name": "f", "arguments": [], "results": [{"kind": "tensor", "element": "i8", "shape": [null]}]}}]}"#;
        let plan = LaunchPlan::from_json(plan).unwrap();
        let error =
            Schedule::new(&plan, &[], &plan.functions[0], &[], &Profile::default()).unwrap_err();
        assert!(
            error
                .to_string()
                .ends_with("a result has 3000000000 elements"),
            "{error}"
        );
    }
}
