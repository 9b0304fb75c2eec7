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
