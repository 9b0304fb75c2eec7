//! The version of a loaded libhdf5.

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// From the library's banner, such as "HDF5 library version: 1.14.4-3". Asking the library would start it.
    pub fn from_banner(banner: &str) -> Option<Self> {
        let mut numbers = banner.split_once(": ")?.1.split(|c: char| !c.is_ascii_digit()).map(str::parse);
        Some(Self(numbers.next()?.ok()?, numbers.next()?.ok()?, numbers.next()?.ok()?))
    }

    pub fn is_supported(self) -> bool {
        (Self(1, 10, 0)..Self(3, 0, 0)).contains(&self)
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}
