"""A Llama model in memory, drawn at random or downloaded, and the files that hold it."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
import safetensors.numpy
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass
class Checkpoint:
    """Its settings and its weights' names are Hugging Face's."""

    config: dict[str, Any]
    weights: dict[str, np.ndarray]
    tokenizer: Tokenizer
    # What GGUF calls the tokenizer's way to split words.
    splitting: str = "smollm"

    def write_folder(self, folder: Path) -> "Checkpoint":
        """Returns the model as stored, in bf16."""
        stored = {name: weight.astype(ml_dtypes.bfloat16) for name, weight in self.weights.items()}
        folder.mkdir()
        (folder / "config.json").write_text(json.dumps(self.config))
        self.tokenizer.save(str(folder / "tokenizer.json"))
        safetensors.numpy.save_file(stored, folder / "model.safetensors")
        return replace(self, weights={name: weight.astype(np.float32) for name, weight in stored.items()})

    def write_gguf(self, path: Path, matrices: str) -> "Checkpoint":
        """Returns the model as stored, with its matrices rounded to the type of this name."""
        writer, rounded = gguf.GGUFWriter(path, "llama"), {}
        self.add_settings(writer)
        self.add_vocabulary(writer)
        names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, self.config["num_hidden_layers"])
        for name, weight in self.weights.items():
            encoding = gguf.GGMLQuantizationType[matrices if weight.ndim == 2 else "F32"]
            rows = gguf.quantize(weight, encoding)
            rounded[name] = gguf.dequantize(rows, encoding)
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                rows = rows[self.pairs_side_by_side(len(rows))]
            stem, suffix = name.rsplit(".", 1)
            writer.add_tensor(f"{names[stem]}.{suffix}", rows, raw_dtype=encoding)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return replace(self, weights=rounded)

    def pairs_side_by_side(self, count: int) -> list[int]:
        """GGUF's order for the rows of queries or keys."""
        size = self.config["hidden_size"] // self.config["num_attention_heads"]
        return [head + row // 2 + row % 2 * (size // 2) for head in range(0, count, size) for row in range(size)]

    def add_settings(self, writer: gguf.GGUFWriter) -> None:
        config = self.config
        writer.add_uint32("llama.block_count", config["num_hidden_layers"])
        writer.add_uint32("llama.context_length", config["max_position_embeddings"])
        writer.add_uint32("llama.embedding_length", config["hidden_size"])
        writer.add_uint32("llama.feed_forward_length", config["intermediate_size"])
        writer.add_uint32("llama.attention.head_count", config["num_attention_heads"])
        writer.add_uint32("llama.attention.head_count_kv", config["num_key_value_heads"])
        writer.add_float32("llama.attention.layer_norm_rms_epsilon", config["rms_norm_eps"])
        writer.add_float32("llama.rope.freq_base", config["rope_theta"])
        writer.add_uint32("tokenizer.ggml.eos_token_id", config["eos_token_id"])

    def add_vocabulary(self, writer: gguf.GGUFWriter) -> None:
        ids, controls = range(self.config["vocab_size"]), self.tokenizer.get_added_tokens_decoder()
        merges = json.loads(self.tokenizer.to_str())["model"]["merges"]
        writer.add_string("tokenizer.ggml.model", "gpt2")
        writer.add_string("tokenizer.ggml.pre", self.splitting)
        writer.add_array("tokenizer.ggml.tokens", [self.tokenizer.id_to_token(id) for id in ids])
        writer.add_array("tokenizer.ggml.token_type", [3 if id in controls else 1 for id in ids])
        writer.add_array("tokenizer.ggml.merges", [f"{left} {right}" for left, right in merges])
        for start in self.tokenizer.encode("").ids:
            writer.add_bool("tokenizer.ggml.add_bos_token", True)
            writer.add_uint32("tokenizer.ggml.bos_token_id", start)


def downloaded() -> Checkpoint:
    stored = safetensors.numpy.load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    return Checkpoint(
        json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text()),
        {name: weight.astype(np.float32) for name, weight in stored.items()},
        Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")),
    )


def trained_tokenizer(text: str) -> Tokenizer:
    """It splits words as SmolLM's does."""
    tokenizer, to_bytes = Tokenizer(models.BPE()), pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), to_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=275, special_tokens=["<|end|>"], initial_alphabet=to_bytes.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator([text], trainer)
    return tokenizer


def drawn(text: str, tied: bool) -> Checkpoint:
    """Two small layers, with a vocabulary learnt from `text`. One that isn't tied also has a token to start with."""
    rng, tokenizer = np.random.default_rng(0), trained_tokenizer(text)
    if not tied:
        tokenizer.post_processor = processors.TemplateProcessing("<|end|> $A", special_tokens=[("<|end|>", 0)])
    embedding, wide, keys, vocabulary = 96, 160, 32, tokenizer.get_vocab_size()
    config = {
        "model_type": "llama",
        "hidden_act": "silu",
        "num_hidden_layers": 2,
        "hidden_size": embedding,
        "intermediate_size": wide,
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
        "vocab_size": vocabulary,
        "max_position_embeddings": 512,
        "rms_norm_eps": 1e-5,
        "rope_theta": 500.0,
        "eos_token_id": 0,
    }
    layer = {
        "input_layernorm": [embedding],
        "self_attn.q_proj": [embedding, embedding],
        "self_attn.k_proj": [keys, embedding],
        "self_attn.v_proj": [keys, embedding],
        "self_attn.o_proj": [embedding, embedding],
        "post_attention_layernorm": [embedding],
        "mlp.gate_proj": [wide, embedding],
        "mlp.up_proj": [wide, embedding],
        "mlp.down_proj": [embedding, wide],
    }
    shapes = {f"model.layers.{number}.{name}": shape for number in range(2) for name, shape in layer.items()}
    shapes |= {"model.embed_tokens": [vocabulary, embedding], "model.norm": [embedding]}
    shapes |= {} if tied else {"lm_head": [vocabulary, embedding]}
    weights = {
        f"{name}.weight": (rng.normal(1, 0.2, shape) if len(shape) == 1 else rng.normal(0, shape[1] ** -0.5, shape))
        for name, shape in shapes.items()
    }
    # This makes one group of the activations all zeros.
    weights["model.layers.0.mlp.up_proj.weight"][32:64] = 0
    return Checkpoint(config, {name: weight.astype(np.float32) for name, weight in weights.items()}, tokenizer)
