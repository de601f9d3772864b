"""Llama in NumPy: all tokens at once and in floats, with no cache and no rounding of activations."""

import numpy as np
from checkpoint import Checkpoint


def logits(model: Checkpoint, tokens: list[int]) -> np.ndarray:
    """A row for each token."""
    config, weights, count = model.config, model.weights, len(tokens)
    size = config["hidden_size"] // config["num_attention_heads"]
    turns = np.exp(1j * np.outer(np.arange(count), config["rope_theta"] ** (np.arange(size // 2) * -2 / size)))
    future = np.triu(np.full((count, count), -np.inf), 1)

    def linear(name: str, x: np.ndarray) -> np.ndarray:
        return np.asarray(x @ weights[f"{name}.weight"].T)

    def normalized(name: str, x: np.ndarray) -> np.ndarray:
        return np.asarray(x / np.sqrt((x * x).mean(1, keepdims=True) + config["rms_norm_eps"]) * weights[f"{name}.weight"])

    def heads(name: str, x: np.ndarray) -> np.ndarray:
        own = linear(name, x).reshape(count, -1, size).swapaxes(0, 1)
        return own.repeat(config["num_attention_heads"] // len(own), axis=0)

    def turned(x: np.ndarray) -> np.ndarray:
        return np.asarray((x[..., : size // 2] + 1j * x[..., size // 2 :]) * turns)

    x = weights["model.embed_tokens.weight"][tokens].astype(np.float64)
    for layer in (f"model.layers.{number}" for number in range(config["num_hidden_layers"])):
        normal = normalized(f"{layer}.input_layernorm", x)
        queries, keys, values = (heads(f"{layer}.self_attn.{letter}_proj", normal) for letter in "qkv")
        scores = (turned(queries) @ turned(keys).conj().swapaxes(1, 2)).real / np.sqrt(size) + future
        shares = np.exp(scores - scores.max(2, keepdims=True))
        mixed = shares / shares.sum(2, keepdims=True) @ values
        x += linear(f"{layer}.self_attn.o_proj", mixed.swapaxes(0, 1).reshape(count, -1))
        normal = normalized(f"{layer}.post_attention_layernorm", x)
        gate, up = (linear(f"{layer}.mlp.{name}_proj", normal) for name in ("gate", "up"))
        x += linear(f"{layer}.mlp.down_proj", gate * (1 + np.tanh(gate / 2)) / 2 * up)
    return linear("lm_head" if "lm_head.weight" in weights else "model.embed_tokens", normalized("model.norm", x))
