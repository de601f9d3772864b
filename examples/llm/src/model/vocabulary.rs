//! Makes a tokenizer of the vocabulary in a GGUF file.

use common::Result;
use gguf_rs_lib::format::{Metadata, MetadataValue};
use tokenizers::{
    AddedToken, Tokenizer,
    models::bpe::{BPE, Vocab},
    pre_tokenizers::{byte_level::ByteLevel, digits::Digits, sequence::Sequence},
    processors::template::TemplateProcessing,
};

/// The types of the tokens that are matched whole, before a text is split.
const CONTROL: i64 = 3;
const USER_DEFINED: i64 = 4;

pub fn tokenizer(metadata: &Metadata) -> Result<Tokenizer> {
    // The file only names its way to split a text into words.
    let [kind, splitting] = ["tokenizer.ggml.model", "tokenizer.ggml.pre"]
        .map(|key| metadata.get_string(key).unwrap_or("unnamed"));
    let bytes = ByteLevel::default().add_prefix_space(false);
    let splitters = match (kind, splitting) {
        ("gpt2", "gpt-2") => vec![bytes.into()],
        ("gpt2", "smollm") => vec![Digits::new(true).into(), bytes.into()],
        _ => {
            let advice = "give the model's tokenizer.json with --tokenizer";
            return Err(format!("its tokenizer ({kind}, {splitting}) is unknown: {advice}").into());
        }
    };
    let tokens = list(metadata, "tokens", MetadataValue::as_str)?;
    let types = list(metadata, "token_type", MetadataValue::as_i64)?;
    let merges = list(metadata, "merges", |merge| {
        let (left, right) = merge.as_str()?.split_once(' ')?;
        Some((left.to_owned(), right.to_owned()))
    })?;
    let ids: Vocab = tokens.iter().map(|&it| it.to_owned()).zip(0..).collect();
    let whole = (tokens.iter().zip(types))
        .filter(|(_, ty)| [CONTROL, USER_DEFINED].contains(ty))
        .map(|(&token, ty)| AddedToken::from(token, ty == CONTROL));

    let mut tokenizer = Tokenizer::new(BPE::builder().vocab_and_merges(ids, merges).build()?);
    tokenizer.with_pre_tokenizer(Some(Sequence::new(splitters)));
    tokenizer.with_decoder(Some(bytes));
    tokenizer.add_tokens(&Vec::from_iter(whole));
    if metadata.get_bool("tokenizer.ggml.add_bos_token") == Some(true) {
        let start = metadata.get_u64("tokenizer.ggml.bos_token_id");
        let start = start.ok_or("it has no number tokenizer.ggml.bos_token_id")? as u32;
        let mut template = TemplateProcessing::builder();
        template.try_single("start $A")?;
        template.special_tokens(vec![("start", start)]);
        tokenizer.with_post_processor(Some(template.build()?));
    }
    Ok(tokenizer)
}

fn list<'m, T>(
    metadata: &'m Metadata,
    key: &str,
    item: impl Fn(&'m MetadataValue) -> Option<T>,
) -> Result<Vec<T>> {
    let key = format!("tokenizer.ggml.{key}");
    let items = match metadata.get(&key) {
        Some(MetadataValue::Array(array)) => array.iter().map(item).collect(),
        _ => None,
    };
    Ok(items.ok_or(format!("{key} is missing or malformed"))?)
}
