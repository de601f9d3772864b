//! Joins ELF objects into one, as `ld -r` does, so that making an object needs no linker.

use object::{
    Object as _, ObjectSection, ObjectSymbol, RelocationTarget, SectionFlags, SectionIndex,
    SectionKind, SymbolFlags, SymbolIndex, SymbolKind, SymbolScope, elf,
    read::elf::{ElfFile64, ElfSymbol64},
    write::{Object, Relocation, SectionId, Symbol, SymbolId, SymbolSection},
};
use std::{collections::HashMap, error::Error};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A joined section is neither in a group nor a list of equal items that a linker may merge.
const DROPPED_FLAGS: u32 = elf::SHF_GROUP | elf::SHF_MERGE | elf::SHF_STRINGS;

/// Where each of one object's sections starts in the joined object.
type Places = HashMap<SectionIndex, (SectionId, u64)>;

struct Joined<'a> {
    object: Object<'static>,
    sections: HashMap<&'a [u8], SectionId>,
    globals: HashMap<&'a [u8], SymbolId>,
    localised: &'a [String],
}

/// The symbols of `localised` are no longer global in the result.
pub(super) fn join(objects: &[Vec<u8>], localised: &[String]) -> Result<Vec<u8>> {
    let files = objects.iter().map(|it| ElfFile64::parse(&it[..]));
    let files: Vec<ElfFile64> = files.collect::<object::Result<_>>()?;
    let mut joined = Joined {
        object: Object::new(
            object::BinaryFormat::Elf,
            files[0].architecture(),
            files[0].endianness(),
        ),
        sections: HashMap::new(),
        globals: HashMap::new(),
        localised,
    };
    joined.object.flags = files[0].flags();
    for file in &files {
        let places = joined.append_sections(file)?;
        let symbols = file
            .symbols()
            .map(|it| Ok((it.index(), joined.add_symbol(it, &places)?)));
        let symbols = symbols.collect::<Result<_>>()?;
        joined.add_relocations(file, &places, &symbols)?;
    }
    Ok(joined.object.write()?)
}

impl<'a> Joined<'a> {
    fn append_sections(&mut self, file: &ElfFile64<'a>) -> Result<Places> {
        let mut places = Places::new();
        for section in file.sections() {
            let (name, SectionFlags::Elf { sh_flags }) = (section.name_bytes()?, section.flags())
            else {
                unreachable!("the file is ELF")
            };
            let kind = match section.kind() {
                _ if sh_flags & u64::from(elf::SHF_LINK_ORDER) != 0 => {
                    return Err("a section is tied to another".into());
                }
                SectionKind::Metadata => continue,
                // All the objects say the same of themselves.
                SectionKind::Note if self.sections.contains_key(name) => continue,
                SectionKind::ReadOnlyString => SectionKind::ReadOnlyData,
                other => other,
            };
            let object = &mut self.object;
            let id = *(self.sections.entry(name))
                .or_insert_with(|| object.add_section(Vec::new(), name.into(), kind));
            object.section_mut(id).flags = SectionFlags::Elf {
                sh_flags: sh_flags & !u64::from(DROPPED_FLAGS),
            };
            let alignment = section.align().max(1);
            let start = match kind.is_bss() {
                true => object.append_section_bss(id, section.size(), alignment),
                false => object.append_section_data(id, section.data()?, alignment),
            };
            places.insert(section.index(), (id, start));
        }
        Ok(places)
    }

    /// Gives what stands for a symbol now, and how far past that the symbol is.
    fn add_symbol(
        &mut self,
        old: ElfSymbol64<'a, '_>,
        places: &Places,
    ) -> Result<Option<(SymbolId, u64)>> {
        let (section, start) = match old.section() {
            object::SymbolSection::Section(index) => match places.get(&index) {
                Some(&(id, start)) if old.kind() == SymbolKind::Section => {
                    return Ok(Some((self.object.section_symbol(id), start)));
                }
                Some(&(id, start)) => (SymbolSection::Section(id), start),
                None => return Ok(None),
            },
            object::SymbolSection::Undefined => (SymbolSection::Undefined, 0),
            object::SymbolSection::Absolute => (SymbolSection::Absolute, 0),
            object::SymbolSection::Common => (SymbolSection::Common, 0),
            _ => return Ok(None),
        };
        let (name, mut raw) = (old.name_bytes()?, *old.elf_symbol());
        let is_localised = self.localised.iter().any(|it| it.as_bytes() == name);
        if is_localised {
            raw.set_st_info(elf::STB_LOCAL, raw.st_type());
        }
        let new = Symbol {
            name: name.into(),
            value: start + old.address(),
            size: old.size(),
            kind: old.kind(),
            scope: if is_localised {
                SymbolScope::Compilation
            } else {
                old.scope()
            },
            weak: old.is_weak(),
            section,
            flags: SymbolFlags::Elf {
                st_info: raw.st_info,
                st_other: raw.st_other,
            },
        };
        let known = self.globals.get(name).copied().filter(|_| !old.is_local());
        let id = match known {
            Some(id) if self.object.symbol(id).is_undefined() && !new.is_undefined() => {
                *self.object.symbol_mut(id) = new;
                id
            }
            // Only a weak routine is defined twice, and its copies are the same.
            Some(id) => id,
            None => self.object.add_symbol(new),
        };
        if !old.is_local() {
            self.globals.insert(name, id);
        }
        Ok(Some((id, 0)))
    }

    fn add_relocations(
        &mut self,
        file: &ElfFile64<'a>,
        places: &Places,
        symbols: &HashMap<SymbolIndex, Option<(SymbolId, u64)>>,
    ) -> Result<()> {
        for section in file.sections() {
            let Some(&(id, start)) = places.get(&section.index()) else {
                continue;
            };
            for (offset, old) in section.relocations() {
                let target = match old.target() {
                    RelocationTarget::Symbol(index) => symbols[&index],
                    _ => None,
                };
                let (symbol, past) = target.ok_or("a relocation has no symbol")?;
                let addend = old.addend() + past as i64;
                let new = Relocation {
                    offset: start + offset,
                    symbol,
                    addend,
                    flags: old.flags(),
                };
                self.object.add_relocation(id, new)?;
            }
        }
        Ok(())
    }
}
