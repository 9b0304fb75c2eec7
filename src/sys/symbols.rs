//! The names of functions, from a file's own table. The loaded image has only those that are exported.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use elf::ElfStream;
use elf::endian::NativeEndian;
use elf::string_table::StringTable;
use elf::symbol::SymbolTable;

/// The function that holds an address, as the file counts addresses.
pub fn function_at(path: &[u8], address: u64) -> Option<String> {
    let mut file =
        ElfStream::<NativeEndian, _>::open_stream(std::fs::File::open(OsStr::from_bytes(path)).ok()?).ok()?;
    let find = |(symbols, names): (SymbolTable<NativeEndian>, StringTable)| {
        let mut functions = symbols.iter().filter(|symbol| symbol.st_symtype() == elf::abi::STT_FUNC);
        let function = functions.find(|symbol| address.wrapping_sub(symbol.st_value) < symbol.st_size)?;
        names.get(function.st_name as usize).ok().map(String::from)
    };
    file.symbol_table().ok()?.and_then(find).or_else(|| file.dynamic_symbol_table().ok()?.and_then(find))
}

/// Those of these functions that the program's own file defines globally, with their addresses as that file counts them.
pub fn functions_of_program(names: &[&'static str]) -> Vec<(&'static str, usize)> {
    let find_all = || {
        let mut file = ElfStream::<NativeEndian, _>::open_stream(std::fs::File::open("/proc/self/exe").ok()?).ok()?;
        let (symbols, strings) = file.symbol_table().ok()??;
        // A local function may not keep to the calling convention.
        let functions = symbols.iter().filter(|symbol| {
            symbol.st_symtype() == elf::abi::STT_FUNC
                && symbol.st_bind() == elf::abi::STB_GLOBAL
                && !symbol.is_undefined()
        });
        let wanted = functions.filter_map(|symbol| {
            let name = strings.get(symbol.st_name as usize).ok()?;
            Some((*names.iter().find(|&&wanted| wanted == name)?, symbol.st_value as usize))
        });
        Some(wanted.collect())
    };
    find_all().unwrap_or_default()
}
