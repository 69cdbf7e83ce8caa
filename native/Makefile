# Run this file through ./build, which finds nvcc. V=1 shows the commands.
#
#   kernels    compiles src/main/cuda into resources in target/classes
#   variants   compiles src/variants, which the GPU check times, into target/variants
#   emulator   builds the stand-ins for NVIDIA's libraries in target/emulator
#   tests      builds the stand-ins' own tests in target/emulator-tests
#
# With MODULE=FOLDER, `kernels` does the same for src/main/cuda of that other Maven module.

ifndef NVCC_VERSION
$(error Run native/build, which finds nvcc and then runs this file)
endif

.PHONY: all kernels variants emulator tests always
.DELETE_ON_ERROR:
.SUFFIXES:
.SECONDEXPANSION:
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

# $(call files_in,FOLDER,PATTERN) lists the matching files at any depth.
files_in = $(sort $(shell find $1 -type f -name '$2'))

# --- Kernels
#
# A folder of kernels has two kinds of source, at any depth:
#
#   NAME.cu           becomes NAME.fatbin.
#   tile_shapes.def   has rows of the form MACRO(FAMILY, ...). The rows of each family, together
#                     with the lines that are not rows, become attention_FAMILY.fatbin.

resource_path := META-INF/ulysses4j/kernels
# The launcher keeps this folder between builds.
compiled := $(work)/kernels-$(NVCC_VERSION)

# The start of a row, up to its family's name, as a pattern for sed.
row := ^[A-Z_]\+( *
families_in = $(sort $(shell sed -n 's/$(row)\(\w\+\),.*/\1/p' $1))
fatbins_of = $(if $(filter %.def,$1),$(patsubst %,attention_%.fatbin,$(call families_in,$1)),$(notdir $(1:.cu=.fatbin)))
sources_in = $(call files_in,$1,*.cu) $(call files_in,$1,tile_shapes.def)

# $(call declare,SOURCE_FOLDER,OUTPUT_FOLDER) tells make the source of each fatbin, and returns the
# fatbins with the files that hold their launch shapes.
declare = $(foreach source,$(call sources_in,$1),$(foreach fatbin,$(call fatbins_of,$(source)), \
  $(eval source_of_$2/$(fatbin) := $(source)) \
  $2/$(fatbin) $(if $(filter attention_%,$(fatbin)),$2/$(fatbin:.fatbin=.properties))))

ifdef MODULE
# The launcher's cache knows only the library's sources, so a checksum in the folder's name keeps it
# from restoring kernels of older sources.
module_checksum := $(firstword $(shell cat $(call files_in,$(MODULE)/src/main/cuda,*) | cksum))
kernel_files := $(call declare,$(MODULE)/src/main/cuda,$(compiled)/$(notdir $(MODULE))-$(module_checksum))
resources := $(MODULE)/target/classes/$(resource_path)
else
kernel_files := $(call declare,src/main/cuda,$(compiled)) $(compiled)/build.properties
resources := target/classes/$(resource_path)
endif

# Both cubins are assembled from the embedded PTX, so the emulator runs the same code as either GPU.
# -Werror also covers ptxas. The flag that ptxas has for this would be stored with the PTX, and would
# make warnings fatal in a newer GPU's JIT compiler too.
gencode := arch=compute_80,code=[sm_80,sm_90,compute_80]
hopper_gencode := arch=compute_90a,code=[sm_90a,compute_90a]
is_hopper = $(filter attention_hopper_%,$(@F))
# These kernels must be fast, so a register spill in them is an error.
must_not_spill = $(is_hopper)$(filter %_64.fatbin %_128.fatbin,$(filter attention_plain_% attention_general_f32_% attention_decode_%,$(@F)))
nvcc_flags = -std=c++17 -O3 -gencode '$(if $(is_hopper),$(hopper_gencode),$(gencode))' \
  --no-compress -Werror all-warnings -Isrc/main/cuda \
  $(if $(must_not_spill),-Xptxas --warn-on-spills -Xptxas --verbose)

cuda_major := $(firstword $(subst ., ,$(NVCC_VERSION)))
# Kernel parameters of more than 4 KiB need CUDA 12.1's driver.
least_driver_12 := driver.minimum=530 driver.api.minimum=12010
least_driver_13 := driver.minimum=580 driver.api.minimum=13000

# $(call compile_cuda,FILE). ptxas prints only a note, with a code C75xx, when it serializes wgmma,
# adds a wait of its own or ignores setmaxnreg. Each would cost most of the speed, so it is an error.
define compile_cuda
echo 'nvcc $(@F) from $<'
mkdir -p $(@D)
"$(NVCC)" $(nvcc_flags) -MMD -MP -MF $@.d -MT $@ -fatbin $1 -o $@ >$@.log 2>&1 || \
  { cat $@.log >&2; false; }
! grep 'C75[0-9][0-9]' $@.log >&2
endef

# Compiles a copy of the table in which the other families' rows are blank. The copy is then
# deleted, so the list of dependencies must name the table instead.
family = $(@F:attention_%.fatbin=%)
define compile_family
mkdir -p $(@D)
sed -e '1i #line 1 "$<"' -e '/$(row)$(family),/!s/$(row).*//' $< >$@.cu
$(call compile_cuda,$@.cu)
sed -i 's,$@.cu,$<,' $@.d
rm $@.cu
endef

$(compiled)/%.fatbin: $$(source_of_$$@) Makefile
	$(if $(filter %.def,$<),$(compile_family),$(call compile_cuda,$<))

# A source that has moved may still be named in an old list of dependencies.
%.cu: ;
%.def: ;

# Copies the values that launch_shape.cuh has put in the PTX. PTX omits the value of a zero.
$(compiled)/%.properties: $(compiled)/%.fatbin
	LC_ALL=C sed -n -E 's/^.*\.const .* launch_([a-z]+)_(\w+) = ([0-9]+);$$/\2.\1=\3/p' $< >$@
	[ -s $@ ] || { echo '$(source_of_$<) must give each kernel a LAUNCH_SHAPE.' >&2; false; }

$(compiled)/build.properties: Makefile
	mkdir -p $(@D)
	printf '%s\n' nvcc.version=$(NVCC_VERSION) $(least_driver_$(cuda_major)) >$@

kernels: $(kernel_files)
	mkdir -p $(resources)
	rm -f $(filter-out $(addprefix $(resources)/,$(^F)),$(wildcard $(resources)/*))
	for file in $^; do cmp -s $$file $(resources)/$${file##*/} || cp $$file $(resources) || exit; done

# --- Variants

# The GPU check puts a variant's folder ahead of the kernels' jar on the class path.
variant_files := $(foreach folder,$(wildcard src/variants/*), \
  $(call declare,$(folder),$(compiled)/variants/$(notdir $(folder))))

variants: $(variant_files)
	rm -rf target/variants
	for file in $(wildcard src/variants/*/variant.properties); do \
	  install -D -m 644 $$file target/$${file#src/} || exit; \
	done
	for file in $(^:$(compiled)/variants/%=%); do \
	  install -D -m 644 $(compiled)/variants/$$file \
	    target/variants/$${file%/*}/$(resource_path)/$${file#*/} || exit; \
	done

# --- Emulator

out := target/emulator
objects_in = $(patsubst %.cpp,$(work)/%.o,$(call files_in,emulator/$1,*.cpp))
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
# The optimization level of each folder of emulator/.
levels := driver=-O1 ptx=-O2 cublas=-O2 nccl=-O2 tests=-O0
optimization = $(lastword $(subst =, ,$(filter $(word 2,$(subst /, ,$<))=%,$(levels))))

# RPATH and not RUNPATH, so that LD_LIBRARY_PATH cannot pair a stand-in with a real library.
link = $(CXX) -pthread $(LDFLAGS) $(filter %.o %.so %.so.1 %.so.2,$^) -Wl,--disable-new-dtags

emulator: $(libraries)

$(work)/stamps/compiler: text = $(CXX) $(cxx_flags) $(levels) $(CXXFLAGS)
$(work)/stamps/objects: text = $(objects) $(LDFLAGS)

# The stamp holds every flag, so that another edit of this file recompiles nothing.
$(work)/%.o: %.cpp $(work)/stamps/compiler
	echo 'c++ $<'
	mkdir -p $(@D)
	$(ccache) $(CXX) $(cxx_flags) $(optimization) $(CXXFLAGS) -MMD -MP -c $< -o $@

$(out)/libcuda.so.1: $(driver_objects) $(ptx_objects)
$(out)/libcuda.so.1: exports = cu[A-Z]*; extern "C++" { emulator::extension::*; };
$(out)/libnccl.so.2: $(nccl_objects) $(out)/libcuda.so.1
$(out)/libnccl.so.2: exports = nccl[A-Z]*;
$(out)/libcublas.so: $(cublas_objects) $(out)/libcuda.so.1
$(out)/libcublas.so: exports = cublas[A-Z]*;

# -z nodelete keeps a library loaded, because its threads outlive a dlclose. Linking elsewhere and
# then renaming does not disturb a process that has the old file mapped.
$(libraries): Makefile $(work)/stamps/objects
	mkdir -p $(@D)
	echo '{ global: $(exports) local: *; };' >$(work)/$(@F).map
	$(link) -shared -Wl,-soname,$(@F),-rpath,'$$ORIGIN',--version-script,$(work)/$(@F).map \
	  -Wl,-z,defs,-z,nodelete,-Bsymbolic -o $(work)/$(@F)
	mv -f $(work)/$(@F) $@

# --- The emulator's tests

test_out := target/emulator-tests
test_fatbins := $(call declare,emulator/tests,$(test_out))

tests: $(test_out)/run $(test_fatbins)

$(test_fatbins): $$(source_of_$$@) Makefile $(compiled)/build.properties
	$(call compile_cuda,$<)

# libcuda hides the interpreter, so the interpreter's tests get a copy of their own.
$(test_out)/run: $(test_objects) $(ptx_objects) $(libraries) $(work)/stamps/objects
	mkdir -p $(@D)
	$(link) -Wl,-rpath,'$$ORIGIN/../emulator' -ldl -o $(work)/run
	mv -f $(work)/run $@

-include $(objects:.o=.d) $(addsuffix .d,$(filter %.fatbin,$(kernel_files) $(variant_files) $(test_fatbins)))
