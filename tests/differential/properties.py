"""The properties that programs set, by the names of their H5Pset_ functions, with the values to choose from.

interpreter/properties.c says what the values mean. Most programs set none, since h5tame passes many of them through.
"""

from script import Script

Table = dict[str, list[int]]

TRANSFER: Table = {
    "btree_ratios": [0, 50, 100],
    "buffer": [0, 256, 1 << 22],
    "data_transform": [0, 1, 1],
    "edc_check": [0, 0, 1],
    "filter_callback": [1],
    "hyper_vector_size": [1, 7, 5000],
    "io_threads": [0, 1],
    "modify_write_buf": [0, 1, 1],
    "preserve": [0, 1],
    "selection_io": [0, 1, 2, 2],
    "type_conv_cb": [-1, 0, 1],
    "vlen_mem_manager": [1],
}
FILE_ACCESS: Table = {
    "alignment": [8, 512, 4096],
    "elink_file_cache_size": [1, 8],
    "evict_on_close": [0, 1, 1],
    "file_locking": [0, 0, 1],
    "gc_references": [1],
    "libver_bounds": [2, 12, 19, 22, 29, 39, 49],
    "mdc_config": [0, 1 << 12, 1 << 16, 1 << 25],
    "mdc_image_config": [0, 1, 1],
    "mdc_log_options": [0, 1],
    "meta_block_size": [0, 64, 1 << 16],
    "metadata_read_attempts": [1, 5],
    "object_flush_cb": [1],
    "page_buffer_size": [1 << 14, 1 << 20],
    "relax_file_integrity_checks": [1],
    "sieve_buf_size": [0, 100, 1 << 20],
    "small_data_block_size": [0, 64, 1 << 16],
    "vol": [0, 1],
}
OBJECT_CREATION: Table = {"attr_creation_order": [1, 3], "attr_phase_change": [0, 2], "obj_track_times": [0]}
FILE_CREATION: Table = OBJECT_CREATION | {
    "est_link_info": [1, 40],
    "file_space": [1, 2, 3, 4],
    "file_space_page_size": [512, 1 << 14],
    "file_space_strategy": [1, 10, 10, 11, 20, 30],
    "istore_k": [1, 2, 200],
    "link_creation_order": [1, 3],
    "link_phase_change": [0, 3, 100],
    "local_heap_size_hint": [16, 1 << 16],
    # HDF5's flags for dataspaces; types, fill values and filters; attributes; and all of them.
    "shared_mesg_index": [0x2, 0x828, 0x1000, 0x182A, 0x182A],
    "shared_mesg_phase_change": [0, 2],
    "sizes": [44, 48, 84],
    "sym_k": [1, 40],
}
DATASET_CREATION: Table = OBJECT_CREATION | {"dset_no_attrs_hint": [1]}
CONTIGUOUS_CREATION: Table = {"external": [0, 100]}
VIRTUAL_CREATION: Table = {"virtual_spatial_tree": [0, 1]}
LINK_ACCESS: Table = {
    "elink_acc_flags": [0, 1],
    "elink_cb": [-1, -1, 0],
    "elink_fapl": [0, 1 << 16],
    "elink_prefix": [0, 1],
    "nlinks": [1, 40],
}
DATASET_ACCESS: Table = LINK_ACCESS | {
    "append_flush": [1, 2],
    "efile_prefix": [0, 1],
    "virtual_prefix": [0, 1],
    "virtual_printf_gap": [2],
    "virtual_view": [0, 0, 1],
}
LINK_CREATION: Table = {"char_encoding": [0, 1], "create_intermediate_group": [1]}
# Without attributes, with external links expanded, and merging named types.
OBJECT_COPY: Table = {"copy_object": [0x10, 0x4, 0x40], "mcdt_search_cb": [1]}

PAGED = 10
# The default driver by other routes, then other drivers. interpreter/drivers.c has them all.
DEFAULT_DRIVERS = ["sec2", "by_id", "by_name", "by_value"]
ONE_FILE_DRIVERS = ["core", "tracked", "stdio", "image", "log", "direct", "splitter"]
MANY_FILE_DRIVERS = ["family", "multi", "split", "onion"]


def some(script: Script, table: Table, chance: float | None = None) -> dict[str, int]:
    """Options for an operation. The chance that it has any is by default the program's own."""
    if not script.chance(script.unusual if chance is None else chance):
        return {}
    names = script.sample(list(table), min(len(table), script.choice([1, 1, 1, 2, 4])))
    return {f"+{name}": script.choice(table[name]) for name in names}


def of_a_file(script: Script) -> tuple[dict[str, int], dict[str, int]]:
    """For every open of it, and for its creation."""
    access, creation = (some(script, table, 2 * script.unusual) for table in (FILE_ACCESS, FILE_CREATION))
    if "+page_buffer_size" in access or "+file_space_page_size" in creation:
        creation.pop("+file_space", None)
        creation["+file_space_strategy"] = PAGED + script.randrange(2)
    if "+shared_mesg_phase_change" in creation:
        creation.setdefault("+shared_mesg_index", script.choice(FILE_CREATION["shared_mesg_index"]))
    return access, creation


def driver(script: Script) -> str | None:
    if script.chance(script.unusual / 2):
        return script.choice(DEFAULT_DRIVERS + ONE_FILE_DRIVERS + MANY_FILE_DRIVERS)
    return script.maybe(0.02, "core", "stdio")
