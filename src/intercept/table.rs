//! The one table of intercepted calls: what each public function may do, and which handler it has.
//!
//! Numbers are positions of arguments. An `_async` function is listed without that suffix, and its positions leave
//! out the three arguments that name the caller.

use super::creators::Creator;
use super::properties::{self, Property};
use super::sight::{self, Sight, Spaces};
use crate::hdf5::{Id, IdKind};

/// What a call may do to the files that are open.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Effect {
    /// Nothing: it works on property lists, dataspaces, types, ids or errors.
    None,
    Reads,
    /// Reads, and calls the program back at moments when it may use the whole API.
    Iterates,
    /// So may any function that we do not know.
    Changes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Handler {
    None,
    /// Gives a file id. `access` is absent when the file is open already; if not, the flags are at position 1.
    OpenFile {
        access: Option<u8>,
        creates: bool,
    },
    /// Gives the id of a dataset or a group. HDF5 knows the path of an object that was found `by_name`.
    OpenObject {
        access: Option<u8>,
        by_name: bool,
    },
    /// The element type is at `element`, and the dataspace follows it.
    CreateDataset {
        element: u8,
        creation: u8,
        access: Option<u8>,
    },
    /// Removes a link, and so perhaps an object.
    Delete,
    /// Copies an object, with its data.
    Copy,
    /// Gives an object that is open, at position 0, a name.
    Name,
    Transfer(Direction),
    /// A count, then an array for each of the first arguments of a `Transfer`.
    TransferMany(Direction),
    /// A stored chunk as it is. `size` is where its length is, or a pointer to that in a read.
    TransferChunk {
        direction: Direction,
        size: Option<u8>,
    },
    /// A new extent is at position 1.
    Resize {
        only_grows: bool,
    },
    Flush {
        whole_file: bool,
    },
    /// Flushes an object, drops it from the metadata cache, and loads it anew.
    Refresh,
    /// Tells the program where data lies in the file: as its result, or to a callback.
    TellAddress,
    TellAddresses,
    /// Gives the program a file's descriptor.
    TellDescriptor,
    /// Takes what lies past a file's recorded end to be a part of it.
    ExtendFile,
    /// Opens a file of a driver, which HDF5 then knows nothing of.
    OpenWithDriver,
    Close,
    GetDatasetAccess,
    GetCacheConfig,
    GetCacheSize,
    SetCacheConfig,
    StartSwmr,
    Mount,
    SetFreeListLimits,
    CloseLibrary,
    TakeLock,
    ReleaseLock,
    /// Changes or closes a type.
    ChangeType,
    /// May give a transfer list a property that changes what is transferred.
    AlterTransfers,
    /// Gives a list a property whose effect we do not know.
    SetUnknownProperty,
    CloseList,
    OffsetSpace,
    /// Fills the error stack without formatting anything.
    RestoreErrors,
    /// Gives HDF5 a function of the program's: in a struct at position 0, or at position 4.
    RegisterFilter,
    RegisterConversion,
    RegisterLinks,
    /// Since 1.12 a reference holds its file's id, so this may close a file.
    DropReferences,
}

/// What a call asks, if it may be answered without the turn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quick {
    Open,
    SetExtent,
    GetSpace,
    Transfer(Direction),
    Create,
    CreateSimple,
    SelectHyperslab,
    SelectAll,
    Close,
    Class,
    Rank,
    Extent,
    Elements,
    Selected,
    AddReference,
    DropReference,
    References,
    IsValid,
    Kind,
}

impl Quick {
    fn of(name: &str) -> Option<Self> {
        Some(match name {
            "H5open" => Self::Open,
            "H5Dset_extent" => Self::SetExtent,
            "H5Dget_space" => Self::GetSpace,
            "H5Dread" => Self::Transfer(Direction::Read),
            "H5Dwrite" => Self::Transfer(Direction::Write),
            "H5Screate" => Self::Create,
            "H5Screate_simple" => Self::CreateSimple,
            "H5Sselect_hyperslab" => Self::SelectHyperslab,
            "H5Sselect_all" => Self::SelectAll,
            "H5Sclose" => Self::Close,
            "H5Sget_simple_extent_type" => Self::Class,
            "H5Sget_simple_extent_ndims" => Self::Rank,
            "H5Sget_simple_extent_dims" => Self::Extent,
            "H5Sget_simple_extent_npoints" => Self::Elements,
            "H5Sget_select_npoints" => Self::Selected,
            "H5Iinc_ref" => Self::AddReference,
            "H5Idec_ref" => Self::DropReference,
            "H5Iget_ref" => Self::References,
            "H5Iis_valid" => Self::IsValid,
            "H5Iget_type" => Self::Kind,
            _ => return None,
        })
    }

    #[inline]
    pub fn takes_any_id(self) -> bool {
        matches!(self, Self::AddReference | Self::DropReference | Self::References | Self::IsValid | Self::Kind)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Call {
    pub effect: Effect,
    pub handler: Handler,
    pub sight: Sight,
    pub spaces: Spaces,
    pub quick: Option<Quick>,
    /// The location and the name of a link that it makes.
    pub link: Option<(u8, u8)>,
    /// Set if it gives an id that the program has to close.
    pub creator: Option<Creator>,
    /// Arguments before position 0.
    pub skipped: u8,
    /// The only kind of id that it closes, if it refuses the others.
    closes_only: Option<IdKind>,
    /// Whether it may go unseen, at least while nothing is counted, served or pooled.
    pub may_pass: bool,
}

impl Call {
    /// `None` for what does not go through the gate: internal functions, which have `_` after their prefix,
    /// `H5Epush2`, whose arguments are countless, and the error printers, which HDF5 knows by their address.
    pub fn of(function: &str) -> Option<Self> {
        let (name, skipped) = function.strip_suffix("_async").map_or((function, 0), |name| (name, 3));
        let rest = name.strip_prefix("H5")?;
        let (family, verb) = rest.split_at(rest.find(|c: char| !c.is_ascii_uppercase())?);
        let is_gated = verb.starts_with(|c: char| c.is_ascii_lowercase())
            && !matches!(name, "H5Epush2" | "H5Eprint1" | "H5Eprint2");
        let (effect, (sight, spaces)) = (effect(family, verb), sight::of(family, verb));
        let changes_type = family == "T" && effect == Effect::None && sight::changes_type(verb);
        let handler = match handler(name) {
            Handler::None if changes_type => Handler::ChangeType,
            Handler::None if family == "P" => match properties::of(verb) {
                Property::Accounted => Handler::None,
                Property::OfTransfer => Handler::AlterTransfers,
                Property::Unknown => Handler::SetUnknownProperty,
            },
            handler => handler,
        };
        let may_pass =
            matches!(handler, Handler::None | Handler::ChangeType | Handler::CloseList | Handler::DropReferences)
                && sight != Sight::Everything
                && match effect {
                    // A block that the program takes from HDF5 may be freed without our seeing it, and callbacks should
                    // find the turn held.
                    Effect::None => {
                        !verb.ends_with("_memory") && !["walk", "iterate", "search"].iter().any(|v| verb.starts_with(v))
                    }
                    Effect::Reads => true,
                    Effect::Changes => family == "A",
                    Effect::Iterates => false,
                };
        is_gated.then(|| Self {
            effect,
            handler,
            sight,
            spaces,
            quick: Quick::of(function),
            link: link(name),
            creator: Creator::named(name),
            skipped,
            closes_only: closes_only(name),
            may_pass,
        })
    }

    /// A quick test that leaves out most internal names.
    pub fn may_be_public(name: &[u8]) -> bool {
        name.strip_prefix(b"H5")
            .and_then(|rest| rest.iter().find(|c| !c.is_ascii_uppercase()))
            .is_some_and(u8::is_ascii_lowercase)
    }

    #[inline]
    pub fn closes_library(&self) -> bool {
        matches!(self.handler, Handler::CloseLibrary)
    }

    #[inline]
    pub fn opens(&self) -> bool {
        matches!(self.handler, Handler::OpenFile { .. } | Handler::OpenObject { .. } | Handler::CreateDataset { .. })
    }

    /// For a function that closes. A program that does not know an id's kind may try each in turn.
    #[inline]
    pub fn may_close(&self, id: Id) -> bool {
        self.closes_only.is_none_or(|kind| id.is(kind))
    }

    pub fn changes_files(&self) -> bool {
        self.effect == Effect::Changes
    }

    /// Whether it is one of the calls by which a program learns that its data could not be written.
    pub fn stores_data(&self) -> bool {
        use Direction::Write;
        use Handler::*;
        let writes =
            matches!(self.handler, Transfer(Write) | TransferMany(Write) | TransferChunk { direction: Write, .. });
        writes || matches!(self.handler, Resize { .. } | Copy | Flush { .. } | Close | StartSwmr | CloseLibrary)
    }

    /// Whether a file may be half open, or its cache busy with more than loading, during it.
    pub fn is_delicate(&self) -> bool {
        use Handler::*;
        matches!(self.handler, OpenFile { .. } | Flush { .. } | Refresh | Close | StartSwmr | Mount | CloseLibrary)
    }

    /// Whether raw data may be read during it, as well as metadata.
    pub fn moves_data(&self) -> bool {
        use Handler::*;
        matches!(self.handler, Transfer(_) | TransferMany(_) | TransferChunk { .. })
    }
}

fn effect(family: &str, verb: &str) -> Effect {
    let begins = |verbs: &[&str]| verbs.iter().any(|start| verb.starts_with(start));
    match family {
        "" | "E" | "ES" | "FD" | "I" | "P" | "PL" | "S" | "TS" | "VL" | "Z" => Effect::None,
        "T" if begins(&["committed"]) || !begins(&["commit", "open", "flush", "refresh"]) => Effect::None,
        "A" | "D" | "G" | "L" | "O" if begins(&["iterate", "visit"]) => Effect::Iterates,
        // It holds the chunk index while it calls back, so that no chunk can be stored.
        "D" if verb == "chunk_iter" => Effect::Reads,
        // Opening or creating one file dirties no other.
        "F" if begins(&["create", "reopen", "delete", "is_", "reset_", "set_mdc_config"]) => Effect::Reads,
        "A" | "D" | "F" | "G" | "L" | "O" | "R" | "T"
            if begins(&["get_", "open", "read", "exists", "close", "flush", "dereference", "vlen_", "token_"]) =>
        {
            Effect::Reads
        }
        _ => Effect::Changes,
    }
}

fn handler(name: &str) -> Handler {
    use Direction::*;
    use Handler::*;
    let by_name = |access| OpenObject { access, by_name: true };
    let by_address = |access| OpenObject { access, by_name: false };
    match name {
        "H5Fcreate" => OpenFile { access: Some(3), creates: true },
        "H5Fopen" => OpenFile { access: Some(2), creates: false },
        "H5Freopen" | "H5Iget_file_id" => OpenFile { access: Option::None, creates: false },

        "H5Dopen2" | "H5Dopen" | "H5Oopen" => by_name(Some(2)),
        "H5Oopen_by_idx" => by_name(Some(5)),
        "H5Dopen1" | "H5Gopen1" | "H5Gopen2" | "H5Gopen" => by_name(Option::None),
        "H5Gcreate1" | "H5Gcreate2" | "H5Gcreate" | "H5Gcreate_anon" => by_name(Option::None),
        "H5Oopen_by_addr" | "H5Oopen_by_token" | "H5Rdereference1" | "H5Rdereference" => by_address(Option::None),
        "H5Rdereference2" => by_address(Some(1)),
        "H5Ropen_object" => by_address(Some(2)),

        "H5Dcreate1" => CreateDataset { element: 2, creation: 4, access: Option::None },
        "H5Dcreate2" | "H5Dcreate" => CreateDataset { element: 2, creation: 5, access: Some(6) },
        "H5Dcreate_anon" => CreateDataset { element: 1, creation: 3, access: Some(4) },
        "H5Olink" | "H5Lcreate_hard" => Name,

        "H5Dread" => Transfer(Read),
        "H5Dwrite" => Transfer(Write),
        "H5Dread_multi" => TransferMany(Read),
        "H5Dwrite_multi" => TransferMany(Write),
        "H5Dread_chunk" | "H5Dread_chunk1" => TransferChunk { direction: Read, size: Option::None },
        "H5Dread_chunk2" => TransferChunk { direction: Read, size: Some(5) },
        "H5Dwrite_chunk" => TransferChunk { direction: Write, size: Some(4) },
        "H5Ldelete" | "H5Ldelete_by_idx" | "H5Gunlink" | "H5Odecr_refcount" => Delete,
        "H5Ocopy" => Copy,
        "H5Dset_extent" => Resize { only_grows: false },
        "H5Dextend" => Resize { only_grows: true },

        "H5Fflush" => Flush { whole_file: true },
        "H5Dflush" | "H5Gflush" | "H5Oflush" | "H5Tflush" => Flush { whole_file: false },
        "H5Drefresh" | "H5Grefresh" | "H5Orefresh" | "H5Trefresh" => Refresh,
        "H5Dget_offset" | "H5Dget_chunk_info" | "H5Dget_chunk_info_by_coord" => TellAddress,
        "H5Dchunk_iter" => TellAddresses,
        "H5Fget_vfd_handle" => TellDescriptor,
        "H5Fincrement_filesize" => ExtendFile,
        "H5FDopen" => OpenWithDriver,
        "H5Fclose" | "H5Dclose" | "H5Gclose" | "H5Oclose" | "H5Idec_ref" => Close,

        "H5Dget_access_plist" => GetDatasetAccess,
        "H5Fget_mdc_config" => GetCacheConfig,
        "H5Fget_mdc_size" => GetCacheSize,
        "H5Fset_mdc_config" => SetCacheConfig,
        "H5Fstart_swmr_write" => StartSwmr,
        "H5Fmount" => Mount,
        "H5set_free_list_limits" => SetFreeListLimits,
        "H5close" => CloseLibrary,
        "H5Zregister" => RegisterFilter,
        "H5Tregister" => RegisterConversion,
        "H5Lregister" => RegisterLinks,
        "H5Rdestroy" | "H5Treclaim" | "H5Dvlen_reclaim" => DropReferences,
        "H5Pclose" => CloseList,
        "H5Soffset_simple" => OffsetSpace,
        "H5Eset_current_stack" | "H5Eappend_stack" | "H5Epush1" => RestoreErrors,
        "H5TSmutex_acquire" => TakeLock,
        "H5TSmutex_release" => ReleaseLock,
        _ => None,
    }
}

fn closes_only(name: &str) -> Option<IdKind> {
    Some(match name {
        "H5Fclose" => IdKind::File,
        "H5Gclose" => IdKind::Group,
        "H5Dclose" => IdKind::Dataset,
        _ => return None,
    })
}

/// External and user-defined links are absent: HDF5 converts a group that receives one.
fn link(name: &str) -> Option<(u8, u8)> {
    Some(match name {
        "H5Dcreate1" | "H5Dcreate2" | "H5Dcreate" | "H5Gcreate1" | "H5Gcreate2" | "H5Gcreate" => (0, 1),
        "H5Tcommit1" | "H5Tcommit2" | "H5Tcommit" => (0, 1),
        "H5Lcreate_soft" | "H5Olink" => (1, 2),
        "H5Lcreate_hard" | "H5Lcopy" | "H5Lmove" | "H5Ocopy" | "H5Gmove2" => (2, 3),
        "H5Gmove" => (0, 2),
        "H5Glink" => (0, 3),
        "H5Glink2" => (3, 4),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_function_is_taken_to_do_the_worst() {
        for name in ["H5Dteleport", "H5Mput", "H5Arename", "H5Rcreate", "H5Awrite_async", "H5Orefresh"] {
            assert_eq!(Call::of(name).map(|call| call.effect), Some(Effect::Changes), "{name}");
        }
    }

    #[test]
    fn internal_functions_are_not_gated() {
        for name in ["H5D_close", "H5B2_open", "H5D__read", "H5_init_library", "H5FD_sec2_init", "malloc", "H5"] {
            assert_eq!(Call::of(name), None, "{name}");
        }
    }
}
