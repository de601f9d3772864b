//! Compiles all-MiniLM-L6-v2 for a matrix engine, and says how similar some sentences are.

mod encoder;
mod model;

use std::{iter, path::PathBuf, process::ExitCode};

use clap::Parser;
use common::{Result, step};
use matrix_compiler::{Array, Artifact, ElementType, Program, Target, runtime::npy};

use model::{Model, Weight};

/// Compiles a sentence encoder for a matrix engine, and prints the cosine of each pair of sentences.
#[derive(Parser)]
struct Cli {
    #[arg(required = true)]
    sentences: Vec<String>,
    /// native, vulkan, arm-sme, arm-sme2 or ppc-mma
    #[arg(long, default_value = "native")]
    target: Target,
    /// A folder with config.json, tokenizer.json and model.safetensors [default: download all-MiniLM-L6-v2]
    #[arg(long, value_name = "DIR")]
    model: Option<PathBuf>,
    /// Split large matmuls on a CPU among this many threads
    #[arg(long, value_name = "N", default_value_t = 1)]
    threads: usize,
    /// Save the embeddings, a row for each sentence
    #[arg(long, value_name = "FILE.npy")]
    embeddings: Option<PathBuf>,
    /// Time the encoder on each sentence
    #[arg(long)]
    bench: bool,
}

fn main() -> ExitCode {
    common::exit_code(run(&Cli::parse()))
}

fn run(cli: &Cli) -> Result<()> {
    let source = cli
        .model
        .as_ref()
        .map_or(model::REPOSITORY.into(), |folder| {
            folder.display().to_string()
        });
    let model = step(&format!("Reading {source}"), || {
        Model::read(cli.model.as_deref())
    })?;
    let sentences: Vec<Array> = cli
        .sentences
        .iter()
        .map(|text| model.tokenize(text))
        .collect::<Result<_>>()?;
    let (artifact, program, weights) = step(&format!("Compiling for {}", cli.target), || {
        compile(cli, &model)
    })?;
    print!("{}", common::instructions(&artifact, encoder::FUNCTION));
    let (function, weights) = step("Preparing the weights", || {
        let arrays = model.arrays(&weights)?;
        match cli.target {
            Target::Vulkan => Ok((encoder::FUNCTION.into(), arrays)),
            _ => pack(&program, &weights, arrays),
        }
    })?;

    let mut embeddings = Vec::new();
    for (number, tokens) in (1..).zip(&sentences) {
        let arguments = iter::once(tokens).chain(&weights);
        let doing = format!(
            "Encoding sentence {number} ({} tokens) on {}",
            tokens.len(),
            program.machine()
        );
        let results = step(&doing, || Ok(program.call(&function, arguments.clone())?))?;
        embeddings.push(unit_length(results[0].to_vec()?));
        if cli.bench {
            let timing = program.bench(&function, &arguments.cloned().collect::<Vec<_>>())?;
            let whose = if program.is_emulated() {
                ", the emulator's time"
            } else {
                ""
            };
            println!("{} tokens: {timing}{whose}", tokens.len());
        }
    }
    print_cosines(&cli.sentences, &embeddings);
    if let Some(path) = &cli.embeddings {
        npy::write(
            path,
            &Array::from_slice(
                &embeddings.concat(),
                &[embeddings.len(), model.config.hidden_size],
            )?,
        )?;
    }
    Ok(())
}

fn compile(cli: &Cli, model: &Model) -> Result<(Artifact, Program, Vec<Weight>)> {
    // No GPU's cooperative matrices take f32 factors.
    let factors = match cli.target {
        Target::Vulkan => ElementType::F16,
        _ => ElementType::F32,
    };
    let context = common::new_context();
    let (module, weights) = encoder::build(&context, &model.config, factors);
    let (artifact, program) = common::compile(&context, &module, cli.target, cli.threads, None)?;
    Ok((artifact, program, weights))
}

/// Packs the matmuls' weights once, and names the function that takes them so.
fn pack(
    program: &Program,
    weights: &[Weight],
    mut arrays: Vec<Array>,
) -> Result<(String, Vec<Array>)> {
    let name = encoder::FUNCTION;
    for (position, (weight, array)) in (1..).zip(weights.iter().zip(&mut arrays)) {
        if weight.is_factor {
            *array = program
                .call(&format!("{name}_pack_{position}"), [&*array])?
                .remove(0);
        }
    }
    Ok((format!("{name}_packed"), arrays))
}

fn print_cosines(sentences: &[String], embeddings: &[Vec<f32>]) {
    println!();
    for (sentence, row) in sentences.iter().zip(embeddings) {
        let cosines: String = embeddings
            .iter()
            .map(|column| format!("{:6.3} ", dot(row, column)))
            .collect();
        println!("{cosines} {sentence}");
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn unit_length(vector: Vec<f32>) -> Vec<f32> {
    let length = dot(&vector, &vector).sqrt();
    vector.into_iter().map(|x| x / length).collect()
}
