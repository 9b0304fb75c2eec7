//! Every function that changes a property list, by what its property means for us.
//!
//! We act only where each property that differs from its default is one whose effect we reproduce. So a function that
//! is not listed here makes us leave all files to HDF5. The differential tester generates those that are.

/// What a function does to a list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Property {
    /// It changes none, or we reproduce its effect, or we ask the file or dataset for it before we act.
    Accounted,
    /// It belongs to a transfer list. A transfer whose list differs from the default is left to HDF5.
    OfTransfer,
    Unknown,
}

/// Without their `set_`. Those of dataset and object creation, dataset and link access, file creation, file access, and
/// the drivers, of which we act under the default one alone.
const ACCOUNTED: &str = "\
    alloc_time attr_creation_order attr_phase_change char_encoding chunk chunk_opts copy_object \
    create_intermediate_group deflate dset_no_attrs_hint est_link_info external fill_time fill_value filter fletcher32 \
    layout link_creation_order link_phase_change local_heap_size_hint mcdt_search_cb nbit obj_track_times scaleoffset \
    shuffle szip virtual virtual_spatial_tree \
    append_flush chunk_cache efile_prefix elink_acc_flags elink_cb elink_fapl elink_prefix nlinks virtual_prefix \
    virtual_printf_gap virtual_view \
    file_space file_space_page_size file_space_strategy istore_k shared_mesg_index shared_mesg_nindexes \
    shared_mesg_phase_change sizes sym_k userblock \
    alignment cache elink_file_cache_size fclose_degree file_locking gc_references libver_bounds mdc_config \
    meta_block_size metadata_read_attempts object_flush_cb page_buffer_size relax_file_integrity_checks sieve_buf_size \
    small_data_block_size vol \
    all_coll_metadata_ops coll_metadata_write core_write_tracking driver driver_by_name driver_by_value family_offset \
    file_image file_image_callbacks mpi_params multi_type";

const OF_TRANSFER: &str = "\
    btree_ratios buffer data_transform dataset_io_hyperslab_selection edc_check filter_callback hyper_vector_size \
    io_threads modify_write_buf preserve selection_io type_conv_cb vlen_mem_manager";

/// The functions that do not begin with `set` or `get`, and give no property of HDF5's own a value that we do not know.
const HARMLESS: &str = "\
    add_merge_committed_dtype_path all_filters_avail close close_class copy create create_class encode encode1 encode2 \
    equal exist fill_value_defined free_merge_committed_dtype_paths insert1 insert2 isa_class iterate modify_filter \
    register1 register2 remove_filter";

/// `verb` is the name of a function without its `H5P`.
pub fn of(verb: &str) -> Property {
    let has = |list: &str, name: &str| list.split(' ').any(|listed| listed == name);
    match verb.strip_prefix("set_") {
        Some(name) if has(ACCOUNTED, name) || name.starts_with("fapl_") => Property::Accounted,
        Some(name) if has(OF_TRANSFER, name) || name.starts_with("dxpl_") => Property::OfTransfer,
        None if has(HARMLESS, verb) || verb.starts_with("get") => Property::Accounted,
        _ => Property::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_that_is_not_listed_counts_as_a_difference() {
        for verb in ["set_invented_later", "set", "decode", "copy_prop", "set_evict_on_close", "set_mdc_image_config"] {
            assert_eq!(of(verb), Property::Unknown, "{verb}");
        }
        let known = ["set_chunk", "get_chunk", "set_edc_check"].map(of);
        assert_eq!(known, [Property::Accounted, Property::Accounted, Property::OfTransfer]);
    }
}
