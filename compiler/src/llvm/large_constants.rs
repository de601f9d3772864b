//! Puts large constants in an ELF object without showing their data to LLVM, which would copy it four times.
//!
//! LLVM sees declarations, and assembly that defines each at its offset in an empty section. That
//! section's header is then pointed at the end of the file, where the data follows.

use super::{c_string, module::LlvmModule, module::name_of};
use bytes::Bytes;
use llvm_sys::{LLVMLinkage, LLVMVisibility, core::*, prelude::LLVMValueRef};
use matrix_dialects::{Op, attr, llvm};
use object::{
    Endianness,
    elf::{FileHeader64, SectionHeader64},
    read::elf::FileHeader,
};
use std::{collections::HashMap, fmt::Write, ptr::null_mut};

const SECTION: &str = ".rodata.matrix_constants";

/// A cache line, which is no less than LLVM would raise a definition's alignment to.
const LEAST_ALIGNMENT: usize = 64;

struct Constant {
    symbol: String,
    element_bytes: usize,
    /// In the host's byte order.
    data: Bytes,
    alignment: usize,
}

/// The constants that are kept from LLVM, in the order of the module.
pub(super) struct LargeConstants(Vec<Constant>);

impl LargeConstants {
    /// Takes its value from each global whose storage is one of `data`.
    pub fn take(root: Op, data: &[Bytes]) -> Self {
        let by_address: HashMap<_, _> = data.iter().map(|it| (it.as_ptr(), it)).collect();
        let take = |global: Op| {
            let value = global.attribute(attr::VALUE)?;
            let data = *by_address.get(&value.borrowed_storage()?.as_ptr())?;
            let constant = Constant {
                symbol: global.symbol_name()?,
                element_bytes: value.value_type().element().bits()? as usize / 8,
                data: data.clone(),
                alignment: LEAST_ALIGNMENT,
            };
            global.remove_attribute(attr::VALUE);
            Some(constant)
        };
        let globals = root.find_all(llvm::MLIR_GLOBAL).into_iter();
        Self(globals.filter_map(take).collect())
    }

    /// Makes declarations of their globals, under names that assembly can spell.
    pub fn declare(&mut self, module: &LlvmModule) {
        for (number, constant) in self.0.iter_mut().enumerate() {
            let global = constant.global(module).expect("it was exported");
            let name = format!("__matrix_constant_{number}");
            // SAFETY: the global is live, a null initialiser removes its own, and LLVM copies the name.
            unsafe {
                LLVMSetInitializer(global, null_mut());
                LLVMSetLinkage(global, LLVMLinkage::LLVMExternalLinkage);
                LLVMSetVisibility(global, LLVMVisibility::LLVMHiddenVisibility);
                constant.alignment = constant.alignment.max(LLVMGetAlignment(global) as usize);
                LLVMSetAlignment(global, constant.alignment as u32);
                LLVMSetValueName2(global, name.as_ptr().cast(), name.len());
                constant.symbol = name_of(global);
            }
        }
    }

    /// Drops those that the optimiser found unused, and defines the others' symbols.
    pub fn define(&mut self, module: &LlvmModule) {
        self.0.retain(|it| it.global(module).is_some());
        let Some(alignment) = self.0.iter().map(|it| it.alignment).max() else {
            return;
        };
        let mut text = format!(
            ".pushsection {SECTION},\"a\",@progbits\n.balign {alignment}\n.Lmatrix_constants:\n.popsection\n"
        );
        for (offset, Constant { symbol, data, .. }) in self.with_offsets() {
            let _ = writeln!(text, ".set {symbol}, .Lmatrix_constants + {offset}");
            let _ = writeln!(text, ".type {symbol}, @object");
            let _ = writeln!(text, ".size {symbol}, {}", data.len());
        }
        module.append_assembly(&text);
    }

    /// The parts of the whole file, of which LLVM's `object` is the first.
    pub fn append_to(&self, mut object: Vec<u8>, big_endian: bool) -> Result<Vec<Bytes>, String> {
        let (mut parts, mut length) = (Vec::new(), 0);
        for (offset, constant) in self.with_offsets() {
            parts.push(vec![0; offset - length].into());
            parts.push(constant.in_byte_order(big_endian));
            length = offset + constant.data.len();
        }
        if length > 0 {
            object.resize(object.len().next_multiple_of(LEAST_ALIGNMENT), 0);
            move_section_to_end(&mut object, length)
                .ok_or("its object has no section for the constants")?;
        }
        parts.insert(0, object.into());
        Ok(parts)
    }

    fn with_offsets(&self) -> impl Iterator<Item = (usize, &Constant)> {
        self.0.iter().scan(0, |end: &mut usize, constant| {
            let offset = end.next_multiple_of(constant.alignment);
            *end = offset + constant.data.len();
            Some((offset, constant))
        })
    }
}

impl Constant {
    fn global(&self, module: &LlvmModule) -> Option<LLVMValueRef> {
        // SAFETY: the module is live, and the name is a C string.
        let global = unsafe { LLVMGetNamedGlobal(module.raw, c_string(&self.symbol).as_ptr()) };
        (!global.is_null()).then_some(global)
    }

    fn in_byte_order(&self, big_endian: bool) -> Bytes {
        if big_endian == cfg!(target_endian = "big") || self.element_bytes == 1 {
            return self.data.clone();
        }
        let mut swapped = self.data.to_vec();
        (swapped.chunks_exact_mut(self.element_bytes)).for_each(<[u8]>::reverse);
        swapped.into()
    }
}

/// Says that the section is the `length` bytes that will follow the file.
fn move_section_to_end(file: &mut [u8], length: usize) -> Option<()> {
    let header = FileHeader64::<Endianness>::parse(&*file).ok()?;
    let (endian, end) = (header.endian().ok()?, file.len());
    let sections = header.sections(endian, &*file).ok()?;
    let (index, _) = sections.section_by_name(endian, SECTION.as_bytes())?;
    let at = header.e_shoff(endian) as usize + index.0 * size_of::<SectionHeader64<Endianness>>();
    let (section, _) = object::from_bytes_mut::<SectionHeader64<_>>(&mut file[at..]).ok()?;
    section.sh_offset.set(endian, end as u64);
    section.sh_size.set(endian, length as u64);
    Some(())
}
