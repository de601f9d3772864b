//! Calling loaded code, whichever machine it is on.

use matrix_runtime::{
    ParameterKind, Timing, cpu,
    plan::Executable,
    vulkan::{self, Device},
};

use crate::{Array, Result, Signature, View, interface::Interface};

/// Code that is ready to call. Any thread may call it.
///
/// A call is refused unless its arguments have the function's types and static sizes, and agree on
/// the dynamic sizes that the function's top-level linalg ops tie together. Beyond that the code is
/// trusted, as a C function is: what its MLIR says to read or write, it reads or writes.
pub struct Program {
    interface: Interface,
    code: Code,
}

enum Code {
    Cpu(cpu::Program),
    Vulkan {
        program: Box<vulkan::Program>,
        device: String,
    },
}

impl Program {
    pub(crate) fn on_cpu(interface: &Interface, code: cpu::Program) -> Self {
        Self {
            interface: interface.clone(),
            code: Code::Cpu(code),
        }
    }

    pub(crate) fn on_device(
        interface: &Interface,
        device: &Device,
        executable: &Executable,
    ) -> Result<Self> {
        let code = Code::Vulkan {
            program: device.load(executable)?.into(),
            device: device.profile().name.clone(),
        };
        Ok(Self {
            interface: interface.clone(),
            code,
        })
    }

    /// Calls a function, and returns its results. A memref that it may write needs a mutable view.
    ///
    /// On this CPU a view is used where it lies if the parameter's layout allows its strides.
    /// Otherwise it is copied in, and back if it is mutable.
    ///
    /// ```
    /// use matrix_compiler::runtime::{half::f16, ndarray::array};
    /// use matrix_compiler::{Compiler, Target};
    ///
    /// let source = "
    ///   func.func @square(%a: tensor<2x2xf16>) -> tensor<2x2xf32> {
    ///     %zero = arith.constant dense<0.0> : tensor<2x2xf32>
    ///     %c = linalg.matmul ins(%a, %a : tensor<2x2xf16>, tensor<2x2xf16>) outs(%zero : tensor<2x2xf32>) -> tensor<2x2xf32>
    ///     return %c : tensor<2x2xf32>
    ///   }";
    /// let program = Compiler::new(Target::Native).compile(source)?.load()?;
    /// let a = array![[1., 2.], [3., 4.]].mapv(f16::from_f32);
    /// let results = program.call("square", [a.t()])?;
    /// assert_eq!(results[0].to_vec::<f32>()?, [7., 15., 10., 22.]);
    /// # Ok::<(), matrix_compiler::Error>(())
    /// ```
    pub fn call<'a>(
        &self,
        function: &str,
        arguments: impl IntoIterator<Item = impl Into<View<'a>>>,
    ) -> Result<Vec<Array>> {
        let mut views: Vec<View> = arguments.into_iter().map(Into::into).collect();
        let callee = self.interface.function(Some(function))?;
        callee.check_shapes(&views)?;
        callee.check_borrows(&views)?;
        let program = match &self.code {
            Code::Cpu(code) => return Ok(code.call(function, &mut views)?),
            Code::Vulkan { program, .. } => program,
        };
        let mut arrays: Vec<Array> = views.iter().map(View::to_array).collect();
        let results = program.run(function, &mut arrays)?;
        for ((view, array), parameter) in views
            .iter_mut()
            .zip(&arrays)
            .zip(&callee.signature()?.arguments)
        {
            if view.is_mutable() && parameter.kind == ParameterKind::Memref {
                view.assign(array)?;
            }
        }
        Ok(results)
    }

    pub(crate) fn signature(&self, function: &str) -> Result<&Signature> {
        self.interface.function(Some(function))?.signature()
    }

    /// Times a function on copies of `arguments`, after a warm-up and without the copying.
    pub fn bench(&self, function: &str, arguments: &[Array]) -> Result<Timing> {
        let views: Vec<View> = arguments.iter().map(View::from).collect();
        self.interface
            .function(Some(function))?
            .check_shapes(&views)?;
        Ok(match &self.code {
            Code::Cpu(code) => code.bench(function, arguments)?,
            Code::Vulkan { program, .. } => program.bench(function, arguments)?,
        })
    }

    /// What runs the code, in words: `this CPU`, an emulator or a Vulkan device.
    pub fn machine(&self) -> String {
        match &self.code {
            Code::Cpu(code) => code.emulator().unwrap_or_else(|| "this CPU".into()),
            Code::Vulkan { device, .. } => device.clone(),
        }
    }

    /// Whether the code runs under QEMU, where its speed says nothing about the hardware's.
    pub fn is_emulated(&self) -> bool {
        matches!(&self.code, Code::Cpu(code) if code.emulator().is_some())
    }
}
