//! What a machine gives to the pipelines.

use matrix_dialects::{Builder, Failed, Op, Options, Pipeline};

/// A machine that contractions are compiled for.
pub(crate) trait Target: Sync {
    /// Whether its kernels run on a device, where arguments are distinct buffers.
    fn has_device_memory(&self) -> bool {
        false
    }

    /// Its whole pipeline, given the part that prepares the IR and calls [`lower`](Self::lower).
    fn pipeline(&self, lowering: Pipeline, _: &Options) -> Pipeline {
        lowering
    }

    /// Lowers the contractions in prepared IR, by way of `contraction::lower_contractions`.
    fn lower<'c>(&self, b: Builder<'c>, module: Op<'c>, options: &Options) -> Result<(), Failed>;
}
