//! The SPIR-V dialect's types and attributes, what its ops need from a device, and its serialiser.

use crate::{
    Attribute, Builder, Failed, Index, Op, Type, Value, arith,
    capi::{bytes, printed, string_ref, text},
};
use mlir_sys::*;
use std::{ffi::c_void, slice};

include!(concat!(env!("OUT_DIR"), "/spirv.rs"));

type VisitChoices = extern "C" fn(*mut c_void, bool, *const MlirStringRef, usize);

unsafe extern "C" {
    fn matrixSpirvPointerType(pointee: MlirType, storage: u32) -> MlirType;
    fn matrixSpirvArrayType(element: MlirType, count: u32, stride: u32) -> MlirType;
    fn matrixSpirvBlockType(member: MlirType) -> MlirType;
    fn matrixSpirvMatrixType(
        element: MlirType,
        rows: u32,
        columns: u32,
        scope: u32,
        usage: u32,
    ) -> MlirType;
    fn matrixSpirvStorageClass(ty: MlirType) -> i64;
    fn matrixSpirvFlags(attribute: MlirAttribute) -> i64;
    fn matrixSpirvMemoryAccess(context: MlirContext, flags: u32) -> MlirAttribute;
    fn matrixSpirvMemorySemantics(context: MlirContext, flags: u32) -> MlirAttribute;
    fn matrixSpirvMatrixOperands(context: MlirContext, flags: u32) -> MlirAttribute;
    fn matrixSpirvExport(context: MlirContext, name: MlirStringRef) -> MlirAttribute;
    fn matrixSpirvTriple(
        context: MlirContext,
        names: *const MlirStringRef,
        count: usize,
    ) -> MlirAttribute;
    fn matrixSpirvVisitOpNeeds(op: MlirOperation, visit: VisitChoices, state: *mut c_void);
    fn matrixSpirvVisitTypeNeeds(ty: MlirType, visit: VisitChoices, state: *mut c_void);
    fn matrixSpirvSerialize(
        module: MlirOperation,
        write: MlirStringCallback,
        state: *mut c_void,
    ) -> bool;
    fn matrixDenseStorage(attribute: MlirAttribute) -> MlirStringRef;
}

/// Where a pointer points, with SPIR-V's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    Input = 1,
    Uniform = 2,
    Workgroup = 4,
    Private = 6,
    Function = 7,
    PushConstant = 9,
    Buffer = 12,
}

/// The scope of a matrix that one subgroup holds.
pub const SUBGROUP_SCOPE: u32 = 3;

/// The scope of a matrix that a whole workgroup holds.
pub const WORKGROUP_SCOPE: u32 = 2;

/// The flags of a load or a store.
pub mod access {
    pub const NON_PRIVATE_POINTER: u32 = 0x20;
}

/// The flags of a barrier.
pub mod semantics {
    pub const ACQUIRE: u32 = 0x2;
    pub const RELEASE: u32 = 0x4;
    pub const ACQUIRE_RELEASE: u32 = 0x8;
    pub const SEQUENTIALLY_CONSISTENT: u32 = 0x10;
    pub const BUFFER_MEMORY: u32 = 0x40;
    pub const WORKGROUP_MEMORY: u32 = 0x100;
    pub const MAKE_AVAILABLE: u32 = 0x2000;
    pub const MAKE_VISIBLE: u32 = 0x4000;
}

/// Capabilities or extensions, of which a module must declare one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    pub is_extension: bool,
    pub choices: Vec<String>,
}

impl<'c> Type<'c> {
    pub fn spirv_pointer(self, storage: Storage) -> Self {
        Self::new(capi!(matrixSpirvPointerType(self.raw, storage as u32)))
    }

    /// An array of these. Without a count it is a run-time array; a stride of 0 leaves out the layout.
    pub fn spirv_array(self, count: Option<u32>, stride: u32) -> Self {
        assert_ne!(count, Some(0));
        Self::new(capi!(matrixSpirvArrayType(
            self.raw,
            count.unwrap_or(0),
            stride
        )))
    }

    /// The struct that a buffer or a block of push constants must be, with this as its only member.
    pub fn spirv_block(self) -> Self {
        Self::new(capi!(matrixSpirvBlockType(self.raw)))
    }

    /// A cooperative matrix of these. The scope and the use are SPIR-V's numbers.
    pub fn spirv_matrix(self, [rows, columns]: [u32; 2], scope: u32, usage: u32) -> Self {
        assert!(self.bits().is_some() && scope <= 6 && usage <= 2);
        Self::new(capi!(matrixSpirvMatrixType(
            self.raw, rows, columns, scope, usage
        )))
    }

    pub fn points_into(self, storage: Storage) -> bool {
        capi!(matrixSpirvStorageClass(self.raw)) == storage as i64
    }

    /// What a module that uses this type must declare.
    pub fn spirv_needs(self) -> Vec<Need> {
        needs(|visit, state| capi!(matrixSpirvVisitTypeNeeds(self.raw, visit, state)))
    }
}

impl<'c> Attribute<'c> {
    /// The type of the value that it is.
    pub fn value_type(self) -> Type<'c> {
        Type::new(capi!(mlirAttributeGetType(self.raw)))
    }

    /// The flags of a memory access or of a barrier's semantics.
    pub fn spirv_flags(self) -> Option<u32> {
        capi!(matrixSpirvFlags(self.raw)).try_into().ok()
    }

    /// The storage of a dense constant or resource: one element if it is a splat, and bits for `i1`.
    pub fn dense_storage(self) -> Option<Vec<u8>> {
        self.borrowed_storage().map(<[u8]>::to_vec)
    }

    /// The same without a copy. The context keeps it.
    pub fn borrowed_storage(self) -> Option<&'c [u8]> {
        let storage = capi!(matrixDenseStorage(self.raw));
        (!storage.data.is_null()).then(|| bytes(storage))
    }

    /// Whether it has [`dense_storage`](Self::dense_storage).
    pub fn has_storage(self) -> bool {
        !capi!(matrixDenseStorage(self.raw)).data.is_null()
    }
}

impl Op<'_> {
    /// What a module that has this op must declare, apart from what its types need.
    pub fn spirv_needs(self) -> Vec<Need> {
        needs(|visit, state| capi!(matrixSpirvVisitOpNeeds(self.raw, visit, state)))
    }
}

impl<'c> Builder<'c> {
    /// `si32` and its kin.
    pub fn signed_type(self, bits: u32) -> Type<'c> {
        Type::new(capi!(mlirIntegerTypeSignedGet(self.context(), bits)))
    }

    pub fn memory_access_attr(self, flags: u32) -> Attribute<'c> {
        Attribute::new(capi!(matrixSpirvMemoryAccess(self.context(), flags)))
    }

    pub fn memory_semantics_attr(self, flags: u32) -> Attribute<'c> {
        Attribute::new(capi!(matrixSpirvMemorySemantics(self.context(), flags)))
    }

    /// Which of a multiplication's A, B, C and result are signed.
    pub fn matrix_signs_attr(self, signed: [bool; 4]) -> Attribute<'c> {
        let flags = (0..4).map(|i| u32::from(signed[i]) << i).sum();
        Attribute::new(capi!(matrixSpirvMatrixOperands(self.context(), flags)))
    }

    /// The linkage of a function that other modules call by this name.
    pub fn spirv_export_attr(self, name: &str) -> Attribute<'c> {
        Attribute::new(capi!(matrixSpirvExport(self.context(), string_ref(name))))
    }

    /// `#spirv.vce<v1.6, …>` with the capabilities and extensions of these names.
    #[track_caller]
    pub fn spirv_triple_attr(self, names: &[&str]) -> Attribute<'c> {
        let names: Vec<_> = names.iter().map(string_ref).collect();
        Attribute::new(capi!(matrixSpirvTriple(
            self.context(),
            names.as_ptr(),
            names.len()
        )))
    }

    /// A barrier after which the workgroup sees each other's writes to workgroup memory.
    pub fn workgroup_barrier(self) {
        self.workgroup_barrier_on(semantics::WORKGROUP_MEMORY);
    }

    /// The same for the kinds of memory in these [`semantics`].
    pub fn workgroup_barrier_on(self, memory: u32) {
        self.barrier(self.dialect_attr("#spirv.scope<Workgroup>"), memory);
    }

    /// A barrier after which the subgroup sees each other's writes to workgroup memory.
    pub fn subgroup_barrier(self) {
        self.barrier(
            self.dialect_attr("#spirv.scope<Subgroup>"),
            semantics::WORKGROUP_MEMORY,
        );
    }

    fn barrier(self, scope: Attribute<'c>, memory: u32) {
        let flags = self.memory_semantics_attr(semantics::ACQUIRE_RELEASE | memory);
        let attributes = [
            ("execution_scope", scope),
            ("memory_scope", scope),
            ("memory_semantics", flags),
        ];
        self.op(CONTROL_BARRIER).attributes(&attributes).build();
    }

    pub fn spirv_load(self, pointer: Value<'c>, ty: Type<'c>) -> Value<'c> {
        load(self, pointer).value(ty)
    }

    pub fn spirv_store(self, pointer: Value<'c>, value: Value<'c>) {
        store(self, pointer, value).build();
    }

    /// Raises a signed integer in workgroup memory to at least this value.
    pub fn spirv_atomic_max(self, pointer: Value<'c>, value: Value<'c>) {
        atomic_s_max(
            self,
            pointer,
            value,
            self.dialect_attr("#spirv.scope<Workgroup>"),
            self.memory_semantics_attr(0),
        )
        .value(value.ty());
    }

    /// An integer as an index.
    pub fn index_of(self, integer: Value<'c>) -> Index<'c> {
        self.index(self.cast(arith::INDEX_CAST, integer, self.index_type()))
    }

    /// A `spirv.module` that has no block yet, with the models of these names.
    pub fn spirv_module(self, addressing: &str, memory: &str) -> Op<'c> {
        let addressing = self.dialect_attr(&format!("#spirv.addressing_model<{addressing}>"));
        let memory = self.dialect_attr(&format!("#spirv.memory_model<{memory}>"));
        let models = [("addressing_model", addressing), ("memory_model", memory)];
        self.op(MODULE).attributes(&models).regions(1).build()
    }

    /// Declares a compute entry point with the variables that it uses.
    pub fn entry_point(self, function: Attribute<'c>, interface: &[Attribute<'c>]) {
        let model = self.dialect_attr("#spirv.execution_model<GLCompute>");
        entry_point(self, model, function, self.array_attr(interface)).build();
    }

    pub fn execution_mode(self, function: Attribute<'c>, mode: &str, values: &[i32]) {
        let mode = self.dialect_attr(&format!("#spirv.execution_mode<{mode}>"));
        let values: Vec<_> = values.iter().map(|&value| self.i32_attr(value)).collect();
        execution_mode(self, function, mode, self.array_attr(&values)).build();
    }

    /// A pointer to a part of what `base` points to.
    pub fn access_chain(self, base: Value<'c>, indices: &[Value<'c>], ty: Type<'c>) -> Value<'c> {
        access_chain(self, base, indices).value(ty)
    }
}

/// The binary form of a verified `spirv.module`.
pub fn serialize(module: Op) -> Result<Vec<u8>, Failed> {
    assert!(module.is(MODULE));
    let mut done = false;
    let binary =
        printed(|write, state| done = capi!(matrixSpirvSerialize(module.raw, write, state)));
    done.then_some(binary).ok_or(Failed)
}

fn needs(visit: impl FnOnce(VisitChoices, *mut c_void)) -> Vec<Need> {
    extern "C" fn record(
        needs: *mut c_void,
        is_extension: bool,
        names: *const MlirStringRef,
        count: usize,
    ) {
        // SAFETY: `needs` is the vector below, and the bridge lends `count` names for this call.
        let (needs, names) = unsafe {
            (
                &mut *needs.cast::<Vec<Need>>(),
                slice::from_raw_parts(names, count),
            )
        };
        let choices = names.iter().map(|&name| text(name)).collect();
        needs.push(Need {
            is_extension,
            choices,
        });
    }
    let mut needs = Vec::new();
    visit(record, (&raw mut needs).cast());
    needs
}
