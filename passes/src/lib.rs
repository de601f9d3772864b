//! Recognises contractions in MLIR and lowers them to matrix engines.
