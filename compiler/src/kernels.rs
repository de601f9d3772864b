//! Compiling kernels that are written in LLVM IR.

use crate::{
    Artifact, Compiler, Error, Result, Target,
    artifact::Backend,
    interface::Interface,
    llvm::{Extensions, Kernels},
};

impl Compiler {
    /// Compiles compute kernels in LLVM IR, as text or bitcode, for [`Target::Vulkan`].
    ///
    /// Each entry point becomes a function that takes its buffers in the order of their bindings, as
    /// arrays of any shape, and then each scalar of its push constants. It dispatches `grid` workgroups. Diagnostics call the source `name`.
    ///
    /// ```
    /// use matrix_compiler::{Compiler, Target};
    ///
    /// let source = r#"define void @idle() "hlsl.shader"="compute" "hlsl.numthreads"="8,1,1" { ret void }"#;
    /// let artifact = Compiler::new(Target::Vulkan).compile_llvm_ir(source, "idle.ll", [4, 1, 1])?;
    /// assert!(artifact.assembly()?.contains("LocalSize 8 1 1"));
    /// # Ok::<(), matrix_compiler::Error>(())
    /// ```
    pub fn compile_llvm_ir(
        &self,
        source: impl AsRef<[u8]>,
        name: &str,
        grid: [u32; 3],
    ) -> Result<Artifact> {
        if self.machine()?.is_some() {
            return Err(Error::Usage(format!(
                "LLVM IR is compiled only for {}, not for {}",
                Target::Vulkan,
                self.target
            )));
        }
        if self.weights.is_some() {
            return Err(Error::Usage("a kernel in LLVM IR takes no weights".into()));
        }
        let device = self.device.clone().unwrap_or_default();
        let kernels = Kernels::translate(source.as_ref(), name, Extensions::default())?;
        let executable = kernels.executable(&device, grid)?;
        let signatures = executable
            .plan
            .functions
            .iter()
            .map(|function| function.signature.clone());
        Ok(Artifact {
            options: self.clone(),
            interface: Interface::of_kernels(signatures.zip(kernels.written_buffers())),
            outcomes: Vec::new(),
            remarks: kernels.warnings(Some(&device)),
            lowered: kernels.lowered().to_vec().into(),
            backend: Backend::Vulkan(executable.into()),
        })
    }
}
