# Builds HDF5's C tests against Debian's library, which exports the private functions that they call.
# It runs in a folder that holds the source package as source/, and fills built/ and the list of tests.

SOURCE := $(abspath source/test)
listed = $(shell sed -z 's/\\\n//g' $(SOURCE)/Makefile.am | sed -n 's/^$(1) *= *//p')

# These test drivers for servers.
REMOTE := ros3 s3comms hdfs mirror_vfd use_append_chunk_mirror test_mirror.sh
# These inspect the build, not the library at work.
OF_THE_BUILD := testlibinfo.sh testcheck_version.sh tcheck_version
# These never call the library.
WITHOUT_HDF5 := twriteorder reserved
LEFT_OUT := $(REMOTE) $(OF_THE_BUILD) $(WITHOUT_HDF5)

TEST_PROGRAMS := $(filter-out $(LEFT_OUT),$(call listed,TEST_PROG))
SCRIPTS := $(filter-out $(LEFT_OUT),$(call listed,TEST_SCRIPT)) test_filter_plugin.sh
PROGRAMS := $(filter-out $(LEFT_OUT) $$%,$(TEST_PROGRAMS) $(call listed,check_PROGRAMS)) filter_plugin
PARTS := $(shell sed -n 's/^ *AddTest."\([^"]*\)".*/\1/p' $(SOURCE)/testhdf5.c)
PLUGINS := $(notdir $(basename $(wildcard $(SOURCE)/filter_plugin?_*.c)))

# As Debian built the library, so that private structures have the same layout.
CFLAGS := -w -std=c99 -D_GNU_SOURCE -DNDEBUG -I. -Isource/src $(shell pkg-config --cflags hdf5-serial)
LIBS := $(shell pkg-config --libs hdf5-serial) -lz -lm -pthread

tests.txt: $(addprefix built/test/,$(PROGRAMS) $(SCRIPTS) $(PLUGINS:%=.libs/lib%.so))
	printf './%s\n' $(PARTS:%='testhdf5 -only %') $(filter-out testhdf5 flush1 flush2,$(TEST_PROGRAMS)) \
		'flush1 && ./flush2' $(SCRIPTS) >$@

H5srcdir_str.h: $(SOURCE)/H5srcdir_str.h.in
	sed 's|@srcdir@|$(SOURCE)|' $< >$@

.SECONDARY:
%.o: $(SOURCE)/%.c H5srcdir_str.h
	$(CC) $(CFLAGS) -c $< -o $@

libh5test.a: $(patsubst %.c,%.o,$(call listed,libh5test_la_SOURCES))
	$(AR) rc $@ $^

# testswmr.sh has no express level, and its readers spin for minutes. It gets a tenth of its records, and one reader.
SHORTER := s/^\(Nrec[a-z_]*=[0-9]*\)0/\1/; s/^\(Nreaders\|Nrdrs_spa\|Nsecs_[a-z]*\)=[0-9]*/\1=1/
built/test/%.sh: $(SOURCE)/%.sh.in
	sed 's|@srcdir@|$(SOURCE)|; s|@bindir@|.|; s|@DEPRECATED_SYMBOLS@|yes|; $(SHORTER)' $< | install -D /dev/stdin $@

built/test/.libs/lib%.so: $(SOURCE)/%.c
	mkdir -p $(@D)
	$(CC) $(CFLAGS) -shared -fPIC $< -o $@ $(LIBS)

objects = $(patsubst %.c,%.o,$(or $(call listed,$(1)_SOURCES),$(1).c))
.SECONDEXPANSION:
$(PROGRAMS:%=built/test/%): built/test/%: $$(call objects,$$*) libh5test.a
	mkdir -p $(@D)
	$(CC) $^ -o $@ $(LIBS)
