package hotspot

import (
	"fmt"
	"strings"
)

// tables holds what libjvm says of itself for debuggers, by names such as "Method::_constMethod".
type tables struct {
	fields  map[string]uint64 // an offset, or the address of a static field
	sizes   map[string]uint64
	missing []string // what was asked for and is not there
}

// maxEntries is several times the length of any JVM's table.
const maxEntries = 8192

func readTables(memory Memory, symbols Symbols) (*tables, error) {
	r := &reader{memory: &pages{memory, map[uint64]*[pageSize]byte{}}}
	t := &tables{fields: map[string]uint64{}, sizes: map[string]uint64{}}
	value := func(name string) uint64 {
		addr, ok := symbols[SymbolPrefix+name]
		if !ok {
			t.missing = append(t.missing, SymbolPrefix+name)
			return 0
		}
		return r.u64(addr)
	}
	fields, fieldStride := value("Structs"), value("StructEntryArrayStride")
	owner, name := value("StructEntryTypeNameOffset"), value("StructEntryFieldNameOffset")
	static, offset := value("StructEntryIsStaticOffset"), value("StructEntryOffsetOffset")
	address := value("StructEntryAddressOffset")
	types, typeStride := value("Types"), value("TypeEntryArrayStride")
	typeName, size := value("TypeEntryTypeNameOffset"), value("TypeEntrySizeOffset")
	switch {
	case len(t.missing) > 0:
		return nil, &UnsupportedError{"this JVM is not HotSpot, or has no tables for debuggers"}
	case r.err != nil:
		return nil, r.err
	case fields == 0 || types == 0 || fieldStride == 0 || typeStride == 0:
		return nil, ErrStarting
	}
	for i := range uint64(maxEntries) {
		entry := r.block(fields+i*fieldStride, fieldStride)
		if entry.u64(owner) == 0 {
			break
		}
		key := r.text(entry.u64(owner)) + "::" + r.text(entry.u64(name))
		t.fields[key] = entry.u64(offset)
		if entry.u32(static) != 0 {
			t.fields[key] = entry.u64(address)
		}
	}
	for i := range uint64(maxEntries) {
		entry := r.block(types+i*typeStride, typeStride)
		if entry.u64(typeName) == 0 {
			break
		}
		t.sizes[r.text(entry.u64(typeName))] = entry.u64(size)
	}
	return t, r.err
}

// field returns the first of the names that is there.
func (t *tables) field(names ...string) uint64 {
	for _, name := range names {
		if value, ok := t.fields[name]; ok {
			return value
		}
	}
	t.missing = append(t.missing, names[0])
	return 0
}

func (t *tables) size(name string) uint64 {
	size, ok := t.sizes[name]
	if !ok {
		t.missing = append(t.missing, name)
	}
	return size
}

// A layout has the offsets of the fields that are read, and the sizes of their structures.
type layout struct {
	version int

	heap struct{ low, high, segmentMap, segmentShift, blockSize, blockUsed uint64 }
	blob struct {
		name, size, frameSize, frameComplete uint64
		code, codeEnd                        uint64 // addresses, but offsets from the blob in JDK 25
	}
	compiled struct {
		size, method, id, entry, deoptHandler, deoptHandleHandler, originalPC uint64
		places, scopes                                                        uint64
		// JDK 17 and 21 keep the debug information in the blob.
		methods, placesEnd uint64
		// JDK 25 keeps it in two other allocations.
		immutable, immutableSize, mutable, mutableSize, relocationSize uint64
	}
	place  struct{ size, pc, scope uint64 }
	method struct{ constant, size, pool, words, flags, codeSize, name uint64 }
	pool   struct{ size, class, length, source, className uint64 }
	symbol struct{ length, body uint64 }
}

// compact reports whether blobs have the smaller headers of JDK 25.
func (l *layout) compact() bool { return l.version >= 25 }

func (l *layout) stream(data block) stream {
	if l.version >= 20 {
		return stream{data: data, bias: 1}
	}
	return stream{data: data}
}

func newLayout(t *tables, version int) *layout {
	l := &layout{version: version}

	h := &l.heap
	h.low = t.field("CodeHeap::_memory") + t.field("VirtualSpace::_low_boundary")
	h.high = t.field("CodeHeap::_memory") + t.field("VirtualSpace::_high_boundary")
	h.segmentMap = t.field("CodeHeap::_segmap") + t.field("VirtualSpace::_low_boundary")
	h.segmentShift = t.field("CodeHeap::_log2_segment_size")
	h.blockSize = t.size("HeapBlock")
	h.blockUsed = t.field("HeapBlock::_header") + t.field("HeapBlock::Header::_used")

	b := &l.blob
	b.name = t.field("CodeBlob::_name")
	b.size = t.field("CodeBlob::_size")
	b.frameSize = t.field("CodeBlob::_frame_size")
	b.frameComplete = t.field("CodeBlob::_frame_complete_offset")
	b.code = t.field("CodeBlob::_code_begin", "CodeBlob::_code_offset")
	b.codeEnd = t.field("CodeBlob::_code_end", "CodeBlob::_data_offset")

	l.describeCompiled(t)

	l.place.size = t.size("PcDesc")
	l.place.pc = t.field("PcDesc::_pc_offset")
	l.place.scope = t.field("PcDesc::_scope_decode_offset")

	m := &l.method
	m.constant = t.field("Method::_constMethod")
	m.size = t.size("ConstMethod")
	m.pool = t.field("ConstMethod::_constants")
	m.words = t.field("ConstMethod::_constMethod_size")
	m.flags = t.field("ConstMethod::_flags", "ConstMethod::_flags._flags")
	m.codeSize = t.field("ConstMethod::_code_size")
	m.name = t.field("ConstMethod::_name_index")

	p := &l.pool
	p.size = t.size("ConstantPool")
	p.class = t.field("ConstantPool::_pool_holder")
	p.length = t.field("ConstantPool::_length")
	p.source = t.field("ConstantPool::_source_file_name_index")
	p.className = t.field("Klass::_name")

	l.symbol.length = t.field("Symbol::_length")
	l.symbol.body = t.field("Symbol::_body")
	return l
}

func (l *layout) describeCompiled(t *tables) {
	c := &l.compiled
	c.size = t.size("nmethod")
	c.method = t.field("nmethod::_method", "CompiledMethod::_method")
	c.id = t.field("nmethod::_compile_id")
	c.originalPC = t.field("nmethod::_orig_pc_offset")
	c.places = t.field("nmethod::_scopes_pcs_offset")
	if !l.compact() {
		c.entry = t.field("nmethod::_verified_entry_point")
		c.deoptHandler = t.field("CompiledMethod::_deopt_handler_begin")
		c.deoptHandleHandler = t.field("CompiledMethod::_deopt_mh_handler_begin")
		c.scopes = t.field("CompiledMethod::_scopes_data_begin")
		c.methods = t.field("nmethod::_metadata_offset")
		c.placesEnd = t.field("nmethod::_dependencies_offset")
		return
	}
	c.entry = t.field("nmethod::_verified_entry_offset")
	c.deoptHandler = t.field("nmethod::_deopt_handler_offset")
	c.deoptHandleHandler = t.field("nmethod::_deopt_mh_handler_offset")
	c.scopes = t.field("nmethod::_scopes_data_offset")
	c.immutable = t.field("nmethod::_immutable_data")
	c.immutableSize = t.field("nmethod::_immutable_data_size")
	c.mutable = t.field("CodeBlob::_mutable_data")
	c.mutableSize = t.field("CodeBlob::_mutable_data_size")
	c.relocationSize = t.field("CodeBlob::_relocation_size")
}

// check returns an error if anything that was asked for is missing.
func (t *tables) check() error {
	if len(t.missing) == 0 {
		return nil
	}
	return &UnsupportedError{fmt.Sprintf("this JVM does not describe %s", strings.Join(t.missing, ", "))}
}

// flag reads a boolean option of the JVM. One that it does not have is off.
func (t *tables) flag(memory Memory, name string) bool {
	r := &reader{memory: &pages{memory, map[uint64]*[pageSize]byte{}}}
	flags, size := r.u64(t.fields["JVMFlag::flags"]), t.sizes["JVMFlag"]
	for i := range min(r.u64(t.fields["JVMFlag::numFlags"]), maxEntries) {
		flag := r.block(flags+i*size, size)
		if r.text(flag.u64(t.fields["JVMFlag::_name"])) == name {
			return r.block(flag.u64(t.fields["JVMFlag::_addr"]), 1).u8(0) != 0
		}
	}
	return false
}
