//! The ELF walk against objects whose content is known.
//!
//! It sees only what the dynamic linker has loaded and relocated, and whose code is about to run. So these objects are
//! unusual, but not corrupt. tests/attaching/test_linkers.py has those of real linkers.

use arbitrary::{Result, Unstructured};

use crate::elf::Object;
use crate::image::{Image, PAGE, Relocation, Symbol};

/// `R_X86_64_64`, `GLOB_DAT` and `JUMP_SLOT`, which fill a word with an address; then `NONE`, `COPY`, `RELATIVE`,
/// `DTPMOD64` and `IRELATIVE`.
const KINDS: [u32; 8] = [1, 6, 7, 0, 5, 8, 16, 37];

fn any_image(input: &mut Unstructured) -> Result<Image> {
    let mut symbols = vec![Symbol { name: String::new(), is_defined: false, is_function: false, offset: 0 }];
    for n in 0..input.int_in_range(0..=40)? {
        let name = format!("{}{n}", input.choose(&["H5", "H5D", "_ZN2H5", "é", ""])?);
        symbols.push(Symbol { name, is_defined: input.arbitrary()?, is_function: input.ratio(3, 4)?, offset: 16 * n });
    }
    // They lie around the border between two pages, and those of packed structures at any byte.
    let (mut relocations, mut at) = (Vec::new(), PAGE - 128);
    for _ in 0..input.int_in_range(0..=30)? {
        at = if input.ratio(3, 4)? { at.next_multiple_of(8) } else { at + input.int_in_range(0..=7)? };
        let (kind, addend) = (*input.choose(&KINDS)?, *input.choose(&[0, 0, 0, 8])?);
        relocations.push(Relocation { at, kind, symbol: input.choose_index(symbols.len())?, addend });
        at += 8;
    }
    Image::new(input, symbols, relocations)
}

/// The kernel says whether it could write there, where trying ourselves would be a crash.
fn is_writable(page: usize) -> bool {
    // SAFETY: the page is readable, and its first byte is written over with itself.
    unsafe {
        let mut own = *(page as *const u8);
        let [from, to] = [&raw mut own, page as *mut u8].map(|byte| libc::iovec { iov_base: byte.cast(), iov_len: 1 });
        libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) == 1
    }
}

pub fn any_layout_is_read_and_patched_within_its_tables(input: &mut Unstructured) -> Result<()> {
    let image = any_image(input)?;
    // SAFETY: the image outlives the object.
    let object = unsafe { Object::new(image.base, c"".as_ptr(), &*std::ptr::from_ref(&image.segments[..])) }.unwrap();
    assert_eq!((object.soname(), object.needed().collect()), (&b"libhdf5.so"[..], vec![&b"libz.so"[..]]));
    let pages = || image.rights.iter().map(|&(page, _)| page);
    assert_eq!(object.span(), pages().min().unwrap()..pages().max().unwrap() + PAGE);

    let address = |symbol: &Symbol| image.span.start + symbol.offset;
    for symbol in &image.symbols {
        assert_eq!(object.find(&symbol.name), symbol.is_defined.then(|| address(symbol)));
        assert_eq!(object.find(&format!("{}x", symbol.name)), None);
    }
    let functions = || image.symbols.iter().filter(|symbol| symbol.is_defined && symbol.is_function);
    let exports = || object.exports().map(|export| (export.name, export.address));
    assert!(exports().eq(functions().map(|symbol| (symbol.name.as_bytes(), address(symbol)))));

    let is_plain = |relocation: &Relocation| KINDS[..3].contains(&relocation.kind) && relocation.addend == 0;
    let plain = || image.relocations.iter().filter(|relocation| is_plain(relocation));
    let word = |relocation: &Relocation| (image.data.start + relocation.at) as *mut usize;
    let value = |relocation: &Relocation| image.span.start + PAGE + relocation.at;
    let bindings = plain().filter(|relocation| word(relocation).is_aligned()).map(|relocation| {
        let symbol = &image.symbols[relocation.symbol];
        (symbol.name.as_bytes(), word(relocation), symbol.is_defined)
    });
    assert!(object.bindings().map(|binding| (binding.name, binding.word, binding.is_defined)).eq(bindings));
    assert!(object.words_bound_into(image.span.clone()).eq(plain().map(|r| (word(r), value(r)))));
    assert_eq!(object.words_bound_into(0..image.span.start).count(), 0);

    let moved = object.exports().map(|export| (export.word, (export.address + 1).wrapping_sub(image.base)));
    // SAFETY: nothing runs in the image.
    assert!(unsafe { object.patch(moved.chain(plain().map(|r| (word(r), !value(r)))).collect()) });
    assert!(exports().eq(functions().map(|symbol| (symbol.name.as_bytes(), address(symbol) + 1))));
    for relocation in &image.relocations {
        let expected = if is_plain(relocation) { !value(relocation) } else { value(relocation) };
        // SAFETY: the word is within the image's data.
        assert_eq!(unsafe { word(relocation).read_unaligned() }, expected);
    }
    for &(page, rights) in &image.rights {
        assert_eq!(is_writable(page), rights & libc::PROT_WRITE != 0);
    }
    Ok(())
}
