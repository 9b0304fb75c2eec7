# Builds netCDF-C's nc_test4 against Debian's library and tools.
# It runs in a folder that holds the source package as source/, and fills built/ and the list of tests.

SOURCE := $(abspath source/nc_test4)
listed = $(filter-out $$%,$(shell sed -z 's/\\\n//g' $(SOURCE)/Makefile.am | sed -n 's/^$(1) *+\?= *//p'))

# These write files of many gigabytes.
LARGE := tst_large tst_large2
# Debian's netCDF is serial.
PARALLEL := run_par_test.sh tst_mpi_% tst_parallel% tst_nc4perf tst_mode tst_simplerw_coll_r tst_quantize_par
LEFT_OUT := $(LARGE) $(PARALLEL)

TESTS := $(filter-out $(LEFT_OUT),$(call listed,NC4_TESTS) $(call listed,TESTS))
PROGRAMS := $(filter-out $(LEFT_OUT),$(sort $(call listed,NC4_TESTS) $(call listed,check_PROGRAMS)))
PLUGINS := bzip2 misc noop noop1 unknown
BZIP2 := blocksort huffman crctable randtable compress decompress bzlib

CFLAGS := -w -DHAVE_CONFIG_H -DTOPSRCDIR=$(abspath source) -Iconfigured -Iconfigured/include -Isource/include \
	$(shell pkg-config --cflags hdf5-serial)
LIBS := -lnetcdf $(shell pkg-config --libs hdf5-serial) -lhdf5_hl -lm

tests.txt: $(addprefix built/test/,$(PROGRAMS) $(filter %.sh,$(TESTS)) findplugin.sh) built/test_common.sh \
		$(PLUGINS:%=built/plugins/lib__nch5%.so) built/ncdump/ncfilteravail built/ncdump/ncpathcvt
	printf 'srcdir=$(SOURCE) ./%s\n' $(TESTS) >$@

# Debian's library has the chunk size of a CMake build.
configured/config.h:
	mkdir -p configured built/test built/plugins built/ncdump built/ncgen
	ln -sf /usr/bin/ncdump /usr/bin/nccopy built/ncdump
	cp $(SOURCE)/ref_hdf5_compat?.nc built/test
	ln -sf /usr/bin/ncgen built/ncgen
	cd configured && ../source/configure --quiet --disable-dap --disable-libxml2 --with-default-chunk-size=16777216 \
		CFLAGS=-O0 CPPFLAGS="$$(pkg-config --cflags hdf5-serial)" LDFLAGS="$$(pkg-config --libs-only-L hdf5-serial)" >output.txt 2>&1

# Each test runs in a copy of built/, and these must find that.
built/test_common.sh: configured/config.h
	sed 's|^TOPBUILDDIR=.*|TOPBUILDDIR=$$(cd .. \&\& pwd)|' configured/test_common.sh >$@
built/test/findplugin.sh: configured/config.h
	sed '/^TOPBUILDDIR=/d' configured/nc_test4/findplugin.sh >$@

built/test/%.sh: $(SOURCE)/%.sh
	install -D $< $@

built/test/%: $(SOURCE)/%.c configured/config.h
	$(CC) $(CFLAGS) $< -o $@ $(LIBS)

built/ncdump/%: source/ncdump/%.c configured/config.h
	$(CC) $(CFLAGS) $< -o $@ $(LIBS)

built/plugins/lib__nch5bzip2.so: $(BZIP2:%=source/plugins/%.c)
built/plugins/lib__nch5%.so: source/plugins/H5Z%.c source/plugins/H5Zutil.c configured/config.h
	$(CC) $(CFLAGS) -Isource/plugins -shared -fPIC $(filter %.c,$^) -o $@ $(LIBS)

source/plugins/H5Znoop1.c: source/plugins/H5Znoop.c
	echo '#define NOOP_INSTANCE 1' | cat - $< >$@
