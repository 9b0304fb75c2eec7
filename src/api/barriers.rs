//! What HDF5 must have been given before each of its public functions runs.
//!
//! h5tame holds back writes, the growth of datasets, and changes to dataspaces. A function that could observe one of
//! those is a *barrier* for it. A function that no rule covers is a barrier for everything, so one that a later HDF5
//! adds costs speed, never data. The rules go by the start of a name; tests/checked_functions.txt lists the functions
//! that they have been checked for.

/// Which writes must be handed to HDF5 before a call. "Its" dataset or object is its first argument.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Barrier {
    /// None, or its handler decides.
    Nothing,
    /// Finished chunks, which HDF5 might have stored by now.
    Queue,
    /// The growth of its dataset.
    Extent,
    /// All of its dataset's.
    Dataset,
    /// The same, for a call that goes on to store a chunk anywhere in that dataset.
    DatasetToWrite,
    /// Those of each dataset in a multi-dataset transfer.
    Datasets {
        to_write: bool,
    },
    /// It flushes its object, which may be a dataset.
    Object {
        refreshes: bool,
    },
    Everything,
}

/// Which dataspaces a call may look at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dataspaces {
    /// A bit for each position.
    At(u8),
    Any,
}

impl Dataspaces {
    pub const NONE: Self = Self::At(0);
}

/// For the function `H5` + `family` + `verb`.
pub(super) fn of(family: &str, verb: &str) -> (Barrier, Dataspaces) {
    let begins = |verbs: &[&str]| verbs.iter().any(|start| verb.starts_with(start));
    let is = |verbs: &[&str]| verbs.contains(&verb);
    let at = |positions: &[u8]| Dataspaces::At(positions.iter().map(|position| 1 << position).sum());
    let needs = |barrier| (barrier, Dataspaces::NONE);
    let takes = |positions| (Barrier::Nothing, at(positions));
    match family {
        "S" if begins(&["create", "decode"]) || is(&["sel_iter_get_seq_list", "sel_iter_close"]) => takes(&[]),
        "S" if is(&["select_copy", "select_shape_same", "extent_copy", "extent_equal", "sel_iter_reset"]) => {
            takes(&[0, 1])
        }
        "S" if is(&["modify_select", "combine_select", "select_project_intersection"]) => takes(&[0, 1, 2]),
        "S" if begins(&[
            "get_",
            "is_",
            "set_extent_",
            "encode",
            "close",
            "copy",
            "offset_simple",
            "sel_iter_create",
        ]) =>
        {
            takes(&[0])
        }
        "S" if begins(&[
            "select_all",
            "select_none",
            "select_hyperslab",
            "select_elements",
            "select_valid",
            "select_adjust",
        ]) =>
        {
            takes(&[0])
        }
        "I" if begins(&["get_", "is_valid", "inc_ref", "dec_ref"]) => takes(&[0]),
        "S" | "I" => (Barrier::Nothing, Dataspaces::Any),
        "P" if is(&["set_virtual"]) => takes(&[1, 4]),
        "T" if is(&["reclaim"]) => takes(&[1]),
        "A" if is(&["create_by_name"]) => takes(&[4]),
        "A" if begins(&["create"]) => takes(&[3]),
        "FD" if verb.contains("selection") => (Barrier::Nothing, Dataspaces::Any),
        // Chunks that we hold may have been decoded by the filter that goes.
        "Z" if is(&["register", "unregister"]) => needs(Barrier::Everything),
        "E" | "ES" | "FD" | "P" | "PL" | "T" | "TS" | "Z" => takes(&[]),
        "" if begins(&["open", "get_", "is_library", "check_version", "garbage_collect", "set_free_list_limits"]) => {
            takes(&[])
        }
        "" if verb.ends_with("_memory") || is(&["dont_atexit", "atclose"]) => takes(&[]),
        "VL" if begins(&["get_connector", "is_connector", "object_is_native", "query_optional"]) => takes(&[]),

        "D" | "O" if is(&["flush", "refresh"]) => needs(Barrier::Object { refreshes: verb == "refresh" }),
        "D" if is(&["read", "write"]) => takes(&[2, 3]),
        "D" if is(&["read_multi", "write_multi"]) => {
            (Barrier::Datasets { to_write: verb == "write_multi" }, Dataspaces::Any)
        }
        "D" if is(&["create_anon"]) => takes(&[2]),
        "D" if is(&["create", "create1", "create2"]) => takes(&[3]),
        "D" if is(&["get_space"]) => needs(Barrier::Extent),
        "D" if is(&["write_chunk"]) => needs(Barrier::DatasetToWrite),
        "D" if is(&["get_num_chunks", "get_chunk_info"]) => (Barrier::Dataset, at(&[1])),
        "D" if is(&["vlen_get_buf_size"]) => (Barrier::Dataset, at(&[2])),
        "D" if is(&["get_storage_size", "get_space_status", "get_chunk_storage_size", "get_chunk_info_by_coord"]) => {
            needs(Barrier::Dataset)
        }
        "D" if begins(&["read_chunk", "chunk_iter"]) => needs(Barrier::Dataset),
        "D" if is(&["fill", "scatter", "gather", "iterate", "vlen_reclaim"]) => takes(&[0, 1, 2, 3, 4]),
        "D" if is(&["get_type", "get_create_plist", "get_access_plist", "get_offset", "get_chunk_index_type"]) => {
            takes(&[])
        }
        "D" if is(&["open", "open1", "open2", "close", "set_extent", "extend"]) => takes(&[]),

        "F" if is(&["get_filesize", "get_eoa", "get_freespace", "get_free_sections"]) => needs(Barrier::Queue),
        "F" if is(&["get_file_image"]) => needs(Barrier::Everything),
        "F" if begins(&["get_", "is_", "reset_"])
            || is(&["create", "open", "reopen", "close", "flush", "set_mdc_config"]) =>
        {
            takes(&[])
        }
        "R" if is(&["create", "create_region"]) => takes(&[2, 4]),
        "R" if begins(&[
            "create_object",
            "dereference",
            "open_object",
            "get_obj_",
            "get_name",
            "get_type",
            "destroy",
        ]) =>
        {
            takes(&[])
        }
        // An object that is deleted stays while it is open.
        "A" | "G" | "L" | "O"
            if begins(&[
                "get_", "open", "close", "exists", "create", "iterate", "visit", "link", "unlink", "delete", "move",
            ]) || begins(&[
                "read",
                "write",
                "rename",
                "set_comment",
                "token_",
                "flush",
                "is_registered",
                "unpack_",
            ]) =>
        {
            takes(&[])
        }
        _ => (Barrier::Everything, Dataspaces::Any),
    }
}

/// Whether a function may change the layout of the type that is its first argument, or close it.
pub(super) fn changes_type(verb: &str) -> bool {
    let leaves =
        ["get_", "is_", "equal", "detect_", "copy", "create", "commit", "convert", "find", "encode", "decode", "open"];
    !leaves.iter().any(|start| verb.starts_with(start)) && !verb.contains("_create") && !verb.ends_with("of")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Function;

    fn class_of(function: &str) -> String {
        let Some(Function { effect, barrier, dataspaces: spaces, .. }) = Function::named(function) else {
            return "Not gated".into();
        };
        let spaces = match spaces {
            Dataspaces::At(bits) => format!("{:?}", Vec::from_iter((0..8).filter(|at| bits >> at & 1 == 1))),
            Dataspaces::Any => "Any".into(),
        };
        format!("{effect:?} | {barrier:?} | {spaces}")
    }

    #[test]
    fn each_function_is_classed_as_it_was_checked() {
        let groups: Vec<&str> = include_str!("../../tests/checked_functions.txt").split("\n\n").skip(1).collect();
        assert!(groups.len() > 20);
        for (class, functions) in groups.iter().map(|group| group.split_once('\n').unwrap()) {
            functions.split_whitespace().for_each(|function| assert_eq!(class_of(function), class, "{function}"));
        }
    }

    #[test]
    fn an_unknown_function_sees_everything() {
        for (family, verb) in
            [("D", "get_checksum"), ("D", "read_all"), ("F", "snapshot"), ("O", "copy"), ("M", "put"), ("", "sync")]
        {
            assert_eq!(of(family, verb), (Barrier::Everything, Dataspaces::Any), "{family} {verb}");
        }
        assert_eq!(of("S", "rotate").1, Dataspaces::Any);
    }
}
