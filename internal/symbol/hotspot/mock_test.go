package hotspot

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"
	"time"
)

// A mock is the memory of a JDK 21. Its offsets are made up, so only a reader of its tables can find anything.
type mock struct {
	memory  []byte
	free    uint64
	reads   int
	gone    bool
	clock   time.Time
	symbols map[string]uint64
	fields  map[string]uint64
	sizes   map[string]uint64

	code, segmentMap, interpreter, pauses uint64
}

const (
	mockBase     = 0x7f00_0000_0000
	mockSegment  = 128
	mockCodeSize = 64 << 10
	mockStack    = 0x7ffe_0000_0000
	mockNative   = 0x40_1000
)

var mockTypes = map[string]string{
	"CodeHeap":     "_memory _a _b _segmap _c _d _log2_segment_size",
	"VirtualSpace": "_low_boundary _high_boundary",
	"HeapBlock":    "_header", "HeapBlock::Header": "_used",
	"CodeBlob": "_size _name _frame_size _frame_complete_offset _code_begin _code_end",
	"nmethod": "_a _b _c _d _e _f _method _compile_id _orig_pc_offset _scopes_pcs_offset _verified_entry_point " +
		"_metadata_offset _dependencies_offset",
	"CompiledMethod": "_a _b _c _d _e _f _g _h _i _j _k _l _m _deopt_handler_begin _deopt_mh_handler_begin _scopes_data_begin",
	"PcDesc":         "_scope_decode_offset _pc_offset",
	"Method":         "_a _constMethod",
	"ConstMethod":    "_flags _constants _constMethod_size _code_size _name_index",
	"ConstantPool":   "_length _pool_holder _source_file_name_index",
	"Klass":          "_a _name", "Symbol": "_length _body",
	"GrowableArrayBase": "_len", "GrowableArray<int>": "_a _data",
	"StubQueue": "_stub_buffer _buffer_limit", "CollectedHeap": "_total_collections",
}

func (m *mock) Read(addr uint64, p []byte) error {
	m.reads++
	if m.gone {
		return ErrGone
	}
	if !block(m.memory).has(addr-mockBase, uint64(len(p))) {
		return errors.New("bad address")
	}
	copy(p, m.memory[addr-mockBase:])
	return nil
}

func (m *mock) allocate(size int) uint64 {
	addr := m.free
	m.free += uint64(size+7) &^ 7
	return addr
}

func (m *mock) put(addr uint64, words ...uint64) uint64 {
	for i, word := range words {
		binary.LittleEndian.PutUint64(m.memory[addr-mockBase+8*uint64(i):], word)
	}
	return addr
}

func (m *mock) words(words ...uint64) uint64 { return m.put(m.allocate(8*len(words)), words...) }

func (m *mock) write(addr uint64, data string) { copy(m.memory[addr-mockBase:], data) }

func (m *mock) text(s string) uint64 {
	addr := m.allocate(len(s) + 1)
	m.write(addr, s)
	return addr
}

func (m *mock) symbol(s string) uint64 {
	addr := m.words(uint64(len(s)))
	m.text(s)
	return addr
}

func (m *mock) set(addr uint64, field string, value uint64) { m.put(addr+m.fields[field], value) }

func newMock(version uint64) *mock {
	m := &mock{
		memory: make([]byte, 128<<10), free: mockBase, clock: time.Unix(1000, 0),
		symbols: map[string]uint64{}, fields: map[string]uint64{}, sizes: map[string]uint64{},
	}
	m.code = m.allocate(mockCodeSize)
	m.segmentMap = m.text(strings.Repeat("\xff", mockCodeSize/mockSegment))
	m.interpreter = m.code + mockCodeSize - 4096
	m.pauses = m.words(0)
	heap := m.words(m.code, m.code+mockCodeSize, 0, m.segmentMap, 0, 0, 7)
	statics := map[string]uint64{
		"Abstract_VM_Version::_vm_major_version": version, "Threads::_number_of_threads": 1,
		"CodeCache::_heaps": m.words(1, m.words(heap)), "AbstractInterpreter::_code": m.words(m.interpreter, 2048),
		"StubRoutines::_call_stub_return_address": m.callStub(), "Universe::_collectedHeap": m.pauses,
	}
	var fields, types []uint64
	for owner, names := range mockTypes {
		for i, name := range strings.Fields(names) {
			m.fields[owner+"::"+name] = 8 * uint64(i)
			m.sizes[owner] += 8
			fields = append(fields, m.text(owner), m.text(name), 0, 8*uint64(i), 0)
		}
	}
	m.sizes["nmethod"] = m.sizes["CompiledMethod"]
	for owner, size := range m.sizes {
		types = append(types, m.text(owner), size)
	}
	for key, value := range statics {
		owner, name, _ := strings.Cut(key, "::")
		fields = append(fields, m.text(owner), m.text(name), 1, 0, m.words(value))
	}
	for name, value := range map[string]uint64{
		"Structs": m.words(append(fields, 0, 0, 0, 0, 0)...), "StructEntryArrayStride": 40,
		"StructEntryTypeNameOffset": 0, "StructEntryFieldNameOffset": 8, "StructEntryIsStaticOffset": 16,
		"StructEntryOffsetOffset": 24, "StructEntryAddressOffset": 32,
		"Types": m.words(append(types, 0, 0)...), "TypeEntryArrayStride": 16,
		"TypeEntryTypeNameOffset": 0, "TypeEntrySizeOffset": 8,
	} {
		m.symbols["gHotSpotVM"+name] = m.words(value)
	}
	return m
}

func (m *mock) callStub() uint64 { return m.code + mockCodeSize - 100 }

func (m *mock) open() (*VM, error) { return open(m, m.symbols, m.now) }

func (m *mock) mustOpen(t *testing.T) *VM {
	t.Helper()
	vm, err := m.open()
	if err != nil {
		t.Fatal(err)
	}
	return vm
}

func (m *mock) now() time.Time {
	m.clock = m.clock.Add(time.Microsecond)
	return m.clock
}

func (m *mock) collect() { m.memory[m.pauses-mockBase]++ }

// A mockMethod has 16 bytes of code. The first 4 are line 300, and the others line 302.
type mockMethod struct{ addr, code uint64 }

func (m *mock) method(class, name string) mockMethod {
	const lines = "\xff\x01\xd9\x07" + "\x22\x00" // +0 and +300 at length, then +4 and +2
	pool := m.words(3, m.words(0, m.symbol(class)), 2, 0, m.symbol(name), m.symbol("Source.java"))
	constant := m.words(1, pool, 8, 16, 1, 0, 0, 0)
	code := constant + m.sizes["ConstMethod"]
	m.write(code+16, lines)
	return mockMethod{m.words(0, constant), code}
}

// compile puts a method with a frame of 32 bytes in a segment, and returns its code.
// It has one call, which returns to offset 32, and is made by the inlined method.
func (m *mock) compile(segment, id uint64, outer, inlined mockMethod) (code uint64) {
	m.write(m.segmentMap+segment, "\x00\x01\x02")
	start := m.put(m.code+segment*mockSegment, 1) + m.sizes["HeapBlock"]
	code = start + m.sizes["nmethod"]
	for field, value := range map[string]uint64{
		"CodeBlob::_size": 3*mockSegment - 8, "CodeBlob::_name": m.text("nmethod"),
		"CodeBlob::_frame_size": 4, "CodeBlob::_frame_complete_offset": 5,
		"CodeBlob::_code_begin": code, "CodeBlob::_code_end": code + 64,
		"nmethod::_method": outer.addr, "nmethod::_compile_id": id, "nmethod::_verified_entry_point": code,
		"nmethod::_orig_pc_offset": 8, "CompiledMethod::_deopt_handler_begin": code + 60,
		"nmethod::_metadata_offset": code + 64 - start, "CompiledMethod::_scopes_data_begin": code + 80,
		"nmethod::_scopes_pcs_offset": code + 88 - start, "nmethod::_dependencies_offset": code + 104 - start,
	} {
		m.set(start, field, value)
	}
	m.write(code, "\x55\x48\x83\xec\x10")        // push rbp; sub rsp, 16
	m.write(code+40, "\x48\x83\xc4\x10\x5d\xc3") // add rsp, 16; pop rbp; ret
	m.put(code+64, outer.addr, inlined.addr)
	m.write(code+80, "\xff"+"\x01\x02\x07"+"\x02\x03\x02") // the outer method at index 5; in it the other at 0
	m.put(code+88, 4, 32)
	return code
}

// sample returns a stack that was copied just now: some words, above them an interpreted
// frame of main that has made a call, and then the call stub's.
func (m *mock) sample(main mockMethod, words ...uint64) Stack {
	const fp, stubFP = mainFP, mainFP + 32
	lastSP := mockStack + 8*uint64(len(words))
	stack := Stack{Base: mockStack, Bytes: make([]byte, stubFP+16-mockStack), IsNative: func(uint64) bool { return false }}
	put := func(addr, value uint64) { binary.LittleEndian.PutUint64(stack.Bytes[addr-mockStack:], value) }
	for i, word := range words {
		put(mockStack+8*uint64(i), word)
	}
	if len(words) > 0 {
		put(fp-lastSPSlot, lastSP)
	}
	put(fp-bytecodeSlot, main.code+1)
	put(fp-methodSlot, main.addr)
	put(fp-senderSPSlot, fp+16)
	put(fp, stubFP)
	put(fp+8, m.callStub())
	put(stubFP+8, mockNative)
	stack.When = Period{m.now(), m.now()}
	return stack
}

// mainFP is the frame pointer of the interpreted frame in a sample.
const mainFP = mockStack + 256
