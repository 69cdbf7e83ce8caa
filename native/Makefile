# Run through ./build, which finds nvcc. V=1 shows the commands.
#
#   kernels    src/main/cuda/NAME.cu, as resources in target/classes
#   variants   src/variants/NAME, for the GPU check's tuning, in target/variants
#   emulator   the stand-ins for NVIDIA's libraries, in target/emulator
#   tests      the stand-ins' own tests, in target/emulator-tests

ifndef NVCC_VERSION
$(error Run native/build, which finds nvcc and then runs this file)
endif

.PHONY: all kernels variants emulator tests always
.DELETE_ON_ERROR:
.SUFFIXES:
.PRECIOUS: target/native/stamps/%
$(V).SILENT:

all: kernels emulator

# Maven's lint profile empties target/classes, so the compilers write elsewhere.
work := target/native

# A file under $(work)/stamps holds its variable `text`, and is rewritten only when that changes.
# That is how make notices new flags, another compiler or a deleted source.
$(work)/stamps/%: always
	mkdir -p $(@D)
	echo '$(text)' | cmp -s - $@ || echo '$(text)' >$@

# --- Kernels

resources := target/classes/META-INF/ulysses4j/kernels
# The launcher keeps this folder between builds.
compiled := $(work)/kernels-$(NVCC_VERSION)
fatbins := $(patsubst src/main/cuda/%.cu,%.fatbin,$(wildcard src/main/cuda/*.cu))
tiles_of = $(foreach file,$1,$(if $(findstring attention_hopper_,$(file)),$(file:.fatbin=.tiles)))
shipped := $(addprefix $(resources)/,$(fatbins) $(call tiles_of,$(fatbins)) build.properties)

# Both cubins come from the embedded PTX, so the emulator runs what either was assembled from.
# -Werror covers ptxas. Its own flag would be stored with the PTX, and bind a newer GPU's JIT too.
gencode := arch=compute_80,code=[sm_80,sm_90,compute_80]
hopper_gencode := arch=compute_90a,code=[sm_90a,compute_90a]
is_hopper = $(filter attention_hopper_%,$(@F))
# These are the kernels that must be fast. The others may spill.
must_not_spill = $(is_hopper)$(filter %_64.fatbin %_128.fatbin,$(filter attention_plain_%,$(@F)))
nvcc_flags = -std=c++17 -O3 -gencode '$(if $(is_hopper),$(hopper_gencode),$(gencode))' \
  --no-compress -Werror all-warnings -Isrc/main/cuda \
  $(if $(must_not_spill),-Xptxas --warn-on-spills -Xptxas --verbose)

cuda_major := $(firstword $(subst ., ,$(NVCC_VERSION)))
# Kernel parameters past 4 KiB need CUDA 12.1's driver.
least_driver_12 := driver.minimum=530 driver.api.minimum=12010
least_driver_13 := driver.minimum=580 driver.api.minimum=13000

# ptxas only informs, with a code C75xx, when it serializes wgmma, adds a wait of its own or ignores
# setmaxnreg. Any of these would cost most of the speed.
define compile_cuda
echo 'nvcc $<'
mkdir -p $(@D)
"$(NVCC)" $(nvcc_flags) -MMD -MP -MF $@.d -MT $@ -fatbin $< -o $@ >$@.log 2>&1 || \
  { cat $@.log >&2; false; }
! grep 'C75[0-9][0-9]' $@.log >&2
endef

# Java sizes a Hopper kernel's grid and tensor maps by the tile shapes in its template arguments.
define write_tiles
mkdir -p $(@D)
sed -n -E -e 's/.*Forward<\w+, \w+, ([0-9]+), ([0-9]+),.*/forward.queries=\1\nforward.keys=\2/p' \
  -e 's/.*Backward<\w+, \w+, ([0-9]+),.*/backward.queries=\1/p' $< >$@
grep -q forward $@ || { echo '$< must give the tile shapes as numbers, on one line.' >&2; false; }
endef

kernels: $(shipped)
	rm -f $(filter-out $(shipped),$(wildcard $(resources)/*))

$(addprefix $(compiled)/,$(fatbins)): $(compiled)/%.fatbin: src/main/cuda/%.cu Makefile
	$(compile_cuda)

$(addprefix $(compiled)/,$(call tiles_of,$(fatbins))): $(compiled)/%.tiles: src/main/cuda/%.cu Makefile
	$(write_tiles)

$(compiled)/build.properties: Makefile
	mkdir -p $(@D)
	printf '%s\n' nvcc.version=$(NVCC_VERSION) $(least_driver_$(cuda_major)) >$@

$(shipped): $(resources)/%: $(compiled)/% always
	mkdir -p $(@D)
	cmp -s $< $@ || cp $< $@

# --- Variants

# Each folder of target/variants goes ahead of the kernels' jar on a class path.
variant_fatbins := $(patsubst src/variants/%.cu,%.fatbin,$(wildcard src/variants/*/*.cu))
variant_files := $(addprefix $(compiled)/variants/,$(variant_fatbins) $(call tiles_of,$(variant_fatbins)))

variants: $(variant_files)
	rm -rf target/variants
	cp -R src/variants target/variants
	rm -f target/variants/*/*.cu
	for file in $(variant_files:$(compiled)/variants/%=%); do \
	  install -D -m 644 $(compiled)/variants/$$file \
	    target/variants/$${file%/*}/$(resources:target/classes/%=%)/$${file#*/} || exit; \
	done

$(compiled)/variants/%.fatbin: src/variants/%.cu Makefile
	$(compile_cuda)

$(compiled)/variants/%.tiles: src/variants/%.cu Makefile
	$(write_tiles)

# --- Emulator

out := target/emulator
objects_in = $(patsubst %.cpp,$(work)/%.o,$(sort $(wildcard $(1:%=emulator/%/*.cpp) $(1:%=emulator/%/*/*.cpp))))
ptx_objects := $(call objects_in,ptx)
driver_objects := $(call objects_in,driver)
nccl_objects := $(call objects_in,nccl)
cublas_objects := $(call objects_in,cublas)
test_objects := $(call objects_in,tests)
objects := $(ptx_objects) $(driver_objects) $(nccl_objects) $(cublas_objects) $(test_objects)
libraries := $(out)/libcuda.so.1 $(out)/libnccl.so.2 $(out)/libcublas.so

# nvcc may be a wrapper or a link, so only it knows where cuda.h is.
cuda_include := $(shell "$(NVCC)" --dryrun -E -x cu /dev/null 2>&1 | \
  sed -n 's/.* INCLUDES="-I\([^"]*\)".*/\1/p' | tail -n 1)
ccache := $(shell command -v ccache)

# The interpreter rounds each operation as PTX says, so the compiler must not fuse any.
cxx_flags := -std=c++17 -fPIC -pthread -Wall -Wextra -ffp-contract=off -fno-semantic-interposition \
  -Iemulator/include -Iemulator/ptx -Iemulator $(addprefix -isystem ,$(cuda_include))
optimization := -O1
$(ptx_objects) $(cublas_objects) $(nccl_objects): optimization := -O2
$(test_objects): optimization := -O0

# RPATH and not RUNPATH, so that LD_LIBRARY_PATH cannot pair a stand-in with a real library.
link = $(CXX) -pthread $(LDFLAGS) $(filter %.o %.so %.so.1 %.so.2,$^) -Wl,--disable-new-dtags

emulator: $(libraries)

$(work)/stamps/compiler: text = $(CXX) $(cxx_flags) $(CXXFLAGS)
$(work)/stamps/objects: text = $(objects) $(LDFLAGS)

$(work)/%.o: %.cpp Makefile $(work)/stamps/compiler
	echo 'c++ $<'
	mkdir -p $(@D)
	$(ccache) $(CXX) $(cxx_flags) $(optimization) $(CXXFLAGS) -MMD -MP -c $< -o $@

$(out)/libcuda.so.1: $(driver_objects) $(ptx_objects)
$(out)/libcuda.so.1: exports = cu[A-Z]*; extern "C++" { emulator::extension::*; };
$(out)/libnccl.so.2: $(nccl_objects) $(out)/libcuda.so.1
$(out)/libnccl.so.2: exports = nccl[A-Z]*;
$(out)/libcublas.so: $(cublas_objects) $(out)/libcuda.so.1
$(out)/libcublas.so: exports = cublas[A-Z]*;

# nodelete, because their threads outlive a dlclose. The rename spares a process that has the old
# file mapped.
$(libraries): $(work)/stamps/objects
	mkdir -p $(@D)
	echo '{ global: $(exports) local: *; };' >$(work)/$(@F).map
	$(link) -shared -Wl,-soname,$(@F),-rpath,'$$ORIGIN',--version-script,$(work)/$(@F).map \
	  -Wl,-z,defs,-z,nodelete,-Bsymbolic -o $(work)/$(@F)
	mv -f $(work)/$(@F) $@

# --- The emulator's tests

test_out := target/emulator-tests
test_fatbins := $(patsubst emulator/tests/%.cu,$(test_out)/%.fatbin,$(wildcard emulator/tests/*.cu))

tests: $(test_out)/run $(test_fatbins)

$(test_fatbins): $(test_out)/%.fatbin: emulator/tests/%.cu Makefile $(compiled)/build.properties
	$(compile_cuda)

# libcuda hides the interpreter, so the interpreter's tests get a copy of their own.
$(test_out)/run: $(test_objects) $(ptx_objects) $(libraries) $(work)/stamps/objects
	mkdir -p $(@D)
	$(link) -Wl,-rpath,'$$ORIGIN/../emulator' -ldl -o $(work)/run
	mv -f $(work)/run $@

-include $(objects:.o=.d) $(fatbins:%=$(compiled)/%.d) $(variant_files:=.d) $(test_fatbins:=.d)
