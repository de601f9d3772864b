//! Compiles a Llama-style language model for a matrix engine, and continues a text with it.

mod bench;
mod decoder;
mod matrix;
mod model;
mod session;

use std::{
    fs,
    io::{self, Write},
    num::NonZeroUsize,
    path::PathBuf,
    process::ExitCode,
};

use clap::Parser;
use common::{Result, step};
use matrix_compiler::{Array, Program, Target, Weights, runtime::npy};
use rustix::time::ClockId;

use model::Model;
use session::Session;

/// Compiles a Llama-style model for a matrix engine, and continues a text with its likeliest tokens.
#[derive(Parser)]
struct Cli {
    /// The text to continue
    #[arg(required_unless_present = "bench")]
    prompt: Option<String>,
    /// A GGUF file, or a folder with config.json, tokenizer.json and model.safetensors
    #[arg(long, value_name = "PATH")]
    model: PathBuf,
    /// A tokenizer.json to use in place of the model's own
    #[arg(long, value_name = "FILE")]
    tokenizer: Option<PathBuf>,
    /// native, vulkan, arm-sme, arm-sme2 or ppc-mma
    #[arg(long, default_value = "native")]
    target: Target,
    /// Split large kernels on a CPU among this many threads
    #[arg(long, value_name = "N", default_value = "1")]
    threads: NonZeroUsize,
    /// The most tokens to add
    #[arg(long, value_name = "N", default_value = "64")]
    tokens: NonZeroUsize,
    /// Save the logits, a row for each token that was chosen
    #[arg(long, value_name = "FILE.npy", requires = "prompt")]
    logits: Option<PathBuf>,
    /// Save the module, which matrix-compile takes with --weights
    #[arg(long, value_name = "FILE.mlir")]
    mlir: Option<PathBuf>,
    /// List the instruction that each contraction got
    #[arg(long)]
    instructions: bool,
    /// Time a prompt of 128 tokens, and then 64 more one at a time
    #[arg(long)]
    bench: bool,
}

fn main() -> ExitCode {
    common::exit_code(run(&Cli::parse()))
}

fn run(cli: &Cli) -> Result<()> {
    let model = step(&format!("Reading {}", cli.model.display()), || {
        Model::read(&cli.model, cli.tokenizer.as_deref())
    })?;
    let prompt = cli.prompt.as_deref().map(|text| model.tokenize(text));
    let prompt = prompt.transpose()?;
    let capacity = capacity(cli, &model, prompt.as_deref())?;
    let program = step(&format!("Compiling for {}", cli.target), || {
        compile(cli, &model, capacity)
    })?;
    let mut session = Session::new(&program, &model.config, capacity)?;
    let caches = match session.copies_caches() {
        true => "copied by each call",
        false => "updated in place",
    };
    eprintln!(
        "Running on {}, with the KV cache {caches}",
        program.machine()
    );

    if let Some(prompt) = prompt {
        let count = cli.tokens.get().min(capacity + 1 - prompt.len());
        generate(cli, &model, &mut session, prompt, count)?;
    }
    if cli.bench {
        // CPU time leaves out a busy machine's other work, but is only right for one thread here.
        let is_here = cli.target != Target::Vulkan && !program.is_emulated();
        let clock = match is_here && cli.threads.get() == 1 {
            true => ClockId::ProcessCPUTime,
            false => ClockId::Monotonic,
        };
        let [prompt, generation] = bench::speeds(&mut session, model.config.vocabulary, clock)?;
        println!("prompt {prompt:.0} tokens/s, generation {generation:.0} tokens/s");
    }
    Ok(())
}

/// How many tokens the caches must hold. The last one that is chosen is never fed back.
fn capacity(cli: &Cli, model: &Model, prompt: Option<&[u32]>) -> Result<usize> {
    let (length, most) = (prompt.map_or(0, <[u32]>::len), model.config.context);
    if length > most {
        return Err(format!("the prompt has {length} tokens, and the model takes {most}").into());
    }
    let for_text = prompt.map_or(0, |_| length.saturating_add(cli.tokens.get() - 1));
    let for_bench = if cli.bench { bench::CAPACITY } else { 0 };
    Ok(for_text.min(most).max(for_bench))
}

fn compile(cli: &Cli, model: &Model, capacity: usize) -> Result<Program> {
    let context = common::new_context();
    let module = decoder::build(&context, model, capacity);
    if let Some(path) = &cli.mlir {
        fs::write(path, module.as_operation().to_string())
            .map_err(|error| format!("{}: {error}", path.display()))?;
    }
    let (threads, weights) = (cli.threads.get(), Some(Weights::open(&model.weights)?));
    let (artifact, program) = common::compile(&context, &module, cli.target, threads, weights)?;
    if cli.instructions {
        for function in [decoder::PROMPT, decoder::STEP] {
            eprintln!("@{function}\n{}", common::instructions(&artifact, function));
        }
    }
    Ok(program)
}

/// Prints the prompt, and then each piece of text as soon as it is known.
fn generate(
    cli: &Cli,
    model: &Model,
    session: &mut Session,
    prompt: Vec<u32>,
    count: usize,
) -> Result<()> {
    // A character's bytes can be spread over several tokens.
    let mut stream = model.tokenizer.decode_stream(true);
    let mut show = |token| -> Result<()> {
        let piece = stream.step(token)?.unwrap_or_default();
        io::stdout().write_all(piece.as_bytes())?;
        Ok(io::stdout().flush()?)
    };
    prompt.iter().try_for_each(|&token| show(token))?;
    let (mut input, mut rows) = (prompt, Vec::new());
    for _ in 0..count {
        let logits = session.extend(&input)?;
        if cli.logits.is_some() {
            rows.extend_from_slice(logits);
        }
        let best = (0..).zip(logits).max_by(|a, b| a.1.total_cmp(b.1));
        let (token, _) = best.expect("the vocabulary is not empty");
        if model.config.ends.contains(&token) {
            break;
        }
        show(token)?;
        input = vec![token];
    }
    writeln!(io::stdout())?;
    if let Some(path) = &cli.logits {
        let columns = model.config.vocabulary;
        let shape = [rows.len() / columns, columns];
        npy::write(path, &Array::from_slice(&rows, &shape)?)?;
    }
    Ok(())
}
