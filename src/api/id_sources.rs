//! The functions that give the program an id to close. A test checks the list against HDF5's headers.
//!
//! Ids that a program registers for its lifetime are absent: error classes, drivers, connectors and classes of lists.

use once_cell::race::OnceBox;
use rustc_hash::FxHashMap;

use crate::hdf5::{Id, IdKind};

/// By the kind of id, as the log names it. An `_async` function counts as its plain form.
const KINDS: [(&str, &str); 11] = [
    (
        "dataspace",
        "H5Screate H5Screate_simple H5Dget_space H5Aget_space H5Scopy H5Sdecode H5Scombine_hyperslab \
                   H5Scombine_select H5Sselect_project_intersection H5Rget_region H5Ropen_region \
                   H5Pget_virtual_srcspace H5Pget_virtual_vspace",
    ),
    ("file", "H5Fcreate H5Fopen H5Freopen H5Iget_file_id"),
    ("group", "H5Gcreate H5Gcreate1 H5Gcreate2 H5Gcreate_anon H5Gopen H5Gopen1 H5Gopen2"),
    ("dataset", "H5Dcreate H5Dcreate1 H5Dcreate2 H5Dcreate_anon H5Dopen H5Dopen1 H5Dopen2"),
    (
        "attribute",
        "H5Acreate H5Acreate1 H5Acreate2 H5Acreate_by_name H5Aopen H5Aopen_by_idx H5Aopen_by_name \
                   H5Aopen_idx H5Aopen_name H5Ropen_attr",
    ),
    (
        "datatype",
        "H5Dget_type H5Aget_type H5Tcopy H5Tcreate H5Tarray_create1 H5Tarray_create2 H5Tcomplex_create \
                  H5Tenum_create H5Tvlen_create H5Tdecode H5Tdecode1 H5Tdecode2 H5Tget_member_type \
                  H5Tget_native_type H5Tget_super H5Topen H5Topen1 H5Topen2",
    ),
    (
        "property_list",
        "H5Pcreate H5Pcopy H5Pdecode H5Pget_elink_fapl H5Aget_create_plist H5Dget_access_plist \
                       H5Dget_create_plist H5Fget_access_plist H5Fget_create_plist H5Gget_create_plist \
                       H5Tget_create_plist",
    ),
    // The id tells which kind.
    (
        "object",
        "H5Oopen H5Oopen_by_addr H5Oopen_by_idx H5Oopen_by_token H5Rdereference H5Rdereference1 \
                H5Rdereference2 H5Ropen_object",
    ),
    ("error_stack", "H5Ecreate_stack H5Eget_current_stack"),
    ("selection_iterator", "H5Ssel_iter_create"),
    ("event_set", "H5EScreate"),
];

/// One of those functions, by its place in `KINDS` and among the names there.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct IdSource(u8, u8);

/// A call of such a function, by the address that it returns to.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct CallSite {
    pub function: IdSource,
    pub caller: usize,
}

impl IdSource {
    pub const SCALAR: Self = Self(0, 0);
    pub const SIMPLE_SPACE: Self = Self(0, 1);
    pub const DATASETS_SPACE: Self = Self(0, 2);

    pub fn named(function: &str) -> Option<Self> {
        static BY_NAME: OnceBox<FxHashMap<&str, IdSource>> = OnceBox::new();
        let of_kind =
            |(kind, (_, names)): (u8, (_, &'static str))| names.split(' ').zip((0..).map(move |n| Self(kind, n)));
        BY_NAME.get_or_init(|| Box::new((0..).zip(KINDS).flat_map(of_kind).collect())).get(function).copied()
    }

    pub fn name(self) -> &'static str {
        KINDS[usize::from(self.0)].1.split(' ').nth(self.1.into()).unwrap_or_default()
    }

    pub fn kind_of(self, id: Id) -> &'static str {
        match KINDS[usize::from(self.0)].0 {
            "object" if id.is(IdKind::Dataset) => "dataset",
            "object" if id.is(IdKind::Group) => "group",
            "object" if id.is(IdKind::Datatype) => "datatype",
            kind => kind,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_functions_that_the_pool_stands_in_for_have_their_names() {
        let names = [IdSource::SCALAR, IdSource::SIMPLE_SPACE, IdSource::DATASETS_SPACE].map(IdSource::name);
        assert_eq!(names, ["H5Screate", "H5Screate_simple", "H5Dget_space"]);
        assert_eq!(
            (IdSource::named("H5Dopen2").map(IdSource::name), IdSource::named("H5Dget")),
            (Some("H5Dopen2"), None)
        );
    }
}
