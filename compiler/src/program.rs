//! Calling loaded code, whichever machine it is on.

use std::fmt;

use matrix_runtime::{
    ParameterKind, Timing, cpu,
    plan::Executable,
    vulkan::{self, Device},
};
use smallvec::SmallVec;

use crate::{
    Array, Error, Result, Signature, View,
    interface::{self, Interface},
};

/// Code that is ready to call. Any thread may call it.
///
/// No argument can make a call leave its buffers or end the process: it gives an error instead. Only
/// the module's own raw pointers and external calls are trusted.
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

/// A function of a [`Program`], looked up once.
#[derive(Clone, Copy)]
pub struct Function<'p> {
    interface: &'p interface::Function,
    signature: &'p Signature,
    code: FunctionCode<'p>,
}

#[derive(Clone, Copy)]
enum FunctionCode<'p> {
    Cpu(cpu::Function<'p>),
    Vulkan(&'p vulkan::Program),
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
        let mut views: SmallVec<[View; 8]> = arguments.into_iter().map(Into::into).collect();
        self.function(function)?.call(&mut views)
    }

    /// Looks a function up, for calls that cost next to nothing.
    pub fn function(&self, name: &str) -> Result<Function<'_>> {
        let interface = self.interface.function(Some(name))?;
        Ok(Function {
            interface,
            signature: interface.signature()?,
            code: match &self.code {
                Code::Cpu(code) => FunctionCode::Cpu(code.function(name)?),
                Code::Vulkan { program, .. } => FunctionCode::Vulkan(program),
            },
        })
    }

    pub(crate) fn signature(&self, function: &str) -> Result<&Signature> {
        self.interface.function(Some(function))?.signature()
    }

    /// Times a function on copies of `arguments`, after a warm-up and without the copying.
    pub fn bench(&self, function: &str, arguments: &[Array]) -> Result<Timing> {
        let callee = self.function(function)?;
        callee
            .interface
            .check_shapes(&Vec::from_iter(arguments.iter().map(View::from)))?;
        match callee.code {
            FunctionCode::Cpu(code) => code.bench(arguments).map_err(Error::of_call),
            FunctionCode::Vulkan(program) => Ok(program.bench(function, arguments)?),
        }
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

impl<'p> Function<'p> {
    /// Its name and types.
    pub fn signature(&self) -> &'p Signature {
        self.signature
    }

    /// The tensor argument marked `bufferization.writable` that a result is, if the function
    /// updates one in place. On Vulkan none is.
    pub fn updated_argument(&self, result: usize) -> Option<usize> {
        match self.code {
            FunctionCode::Cpu(code) => code.updated_argument(result),
            FunctionCode::Vulkan(_) => None,
        }
    }

    /// As [`Program::call`].
    pub fn call(&self, arguments: &mut [View]) -> Result<Vec<Array>> {
        self.check(arguments)?;
        match self.code {
            FunctionCode::Cpu(code) => code.call(arguments).map_err(Error::of_call),
            FunctionCode::Vulkan(program) => self.call_on_device(program, arguments),
        }
    }

    /// Calls it with a mutable view for each result, which must have that result's shape.
    /// [`View::none`] drops a result.
    ///
    /// On this CPU nothing is allocated or copied for views whose layout the function takes.
    pub fn call_into(&self, arguments: &mut [View], results: &mut [View]) -> Result<()> {
        self.check(arguments)?;
        let program = match self.code {
            FunctionCode::Cpu(code) => {
                return code.call_into(arguments, results).map_err(Error::of_call);
            }
            FunctionCode::Vulkan(program) => program,
        };
        self.signature.check_results(results)?;
        let arrays = self.call_on_device(program, arguments)?;
        for (i, (place, array)) in results
            .iter_mut()
            .zip(&arrays)
            .enumerate()
            .filter(|(_, it)| !it.0.is_none())
        {
            self.signature.check_result_shape(i, array.shape(), place)?;
            place.assign(array)?;
        }
        Ok(())
    }

    fn check(&self, arguments: &[View]) -> Result<()> {
        self.interface.check_shapes(arguments)?;
        self.interface.check_borrows(arguments)
    }

    fn call_on_device(&self, program: &vulkan::Program, views: &mut [View]) -> Result<Vec<Array>> {
        let mut arrays =
            (views.iter().map(View::try_to_array)).collect::<matrix_runtime::Result<Vec<_>>>()?;
        let results = program.run(&self.signature.name, &mut arrays)?;
        for ((view, array), parameter) in
            views.iter_mut().zip(&arrays).zip(&self.signature.arguments)
        {
            if view.is_mutable() && parameter.kind == ParameterKind::Memref {
                view.assign(array)?;
            }
        }
        Ok(results)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Program").field("machine", &self.machine()))
            .field("signatures", &self.interface.signatures())
            .finish()
    }
}

impl fmt::Debug for Function<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Function").field(self.signature).finish()
    }
}
