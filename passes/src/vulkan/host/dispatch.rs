//! The call of a kernel as a dispatch of an entry point.

use crate::vulkan::kernel::{Entry, Source, word_count};
use matrix_dialects::Op;
use matrix_runtime::{
    plan::{Binding, Buffer, Dispatch, Expr, Word},
    profile::Profile,
};
use std::collections::HashMap;

/// What a call passes for one argument.
#[derive(Clone)]
pub enum Passed {
    Nothing,
    Buffer(Buffer),
    Number(Expr),
}

/// A module's entry points. A kernel has one for each order in which its buffers are bound.
pub struct Entries<'c> {
    pub all: Vec<(Entry<'c>, String)>,
    numbers: HashMap<Entry<'c>, usize>,
    most_push_words: usize,
    has_one_kernel: bool,
}

impl<'c> Entries<'c> {
    pub fn new(device: &Profile, kernels: usize) -> Self {
        Self {
            all: Vec::new(),
            numbers: HashMap::new(),
            most_push_words: device.limits.push_constant_bytes as usize / 4,
            has_one_kernel: kernels == 1,
        }
    }

    pub fn dispatch(
        &mut self,
        function: Op<'c>,
        passed: Vec<Passed>,
        [x, y]: [Expr; 2],
    ) -> Dispatch {
        let mut buffers = Vec::new();
        for argument in &passed {
            if let Passed::Buffer(buffer) = argument
                && !buffers.contains(buffer)
            {
                buffers.push(buffer.clone());
            }
        }
        // Temporaries and constants keep the kernel's own order, so that more calls share its code.
        buffers.sort_by_key(|buffer| match buffer {
            Buffer::Temporary(_) => Buffer::Temporary(0),
            Buffer::Constant(_) => Buffer::Constant(0),
            other => other.clone(),
        });
        let arguments = function.body().expect("a kernel has a body").arguments();
        let (mut sources, mut words) = (Vec::new(), Vec::new());
        for (passed, argument) in passed.into_iter().zip(arguments) {
            sources.push(match passed {
                Passed::Nothing => Source::Unused,
                Passed::Buffer(buffer) => {
                    Source::Binding(buffers.iter().take_while(|it| **it != buffer).count() as u32)
                }
                Passed::Number(number) => {
                    let first = words.len();
                    match word_count(argument.ty()) {
                        _ if argument.ty().is_index() => words.push(Word::Index(number)),
                        1 => words.push(Word::Low(number)),
                        _ => words.extend([Word::Low(number.clone()), Word::High(number)]),
                    }
                    Source::Word(first)
                }
            });
        }
        let entry = Entry {
            function,
            sources,
            word_count: words.len(),
            words_binding: (words.len() > self.most_push_words).then_some(buffers.len() as u32),
        };
        if entry.words_binding.is_some() {
            buffers.push(Buffer::Words(std::mem::take(&mut words)));
        }
        let bind = |(binding, buffer)| Binding {
            set: 0,
            binding,
            buffer,
        };
        Dispatch {
            kernel: self.name(entry),
            grid: [x, y, 1.into()],
            bindings: (0..).zip(buffers).map(bind).collect(),
            push_constants: words,
        }
    }

    fn name(&mut self, entry: Entry<'c>) -> String {
        let number = *self.numbers.entry(entry.clone()).or_insert(self.all.len());
        if number == self.all.len() {
            let symbol = entry.function.symbol_name().unwrap_or_default();
            let stem = symbol.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
            let name = match self.has_one_kernel && number == 0 {
                true => "main".into(),
                false => format!("{stem}_{number}"),
            };
            self.all.push((entry, name));
        }
        self.all[number].1.clone()
    }
}
