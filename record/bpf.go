package record

// BPFProgram is what a recording keeps of a BPF program, so that the program can
// be named and annotated after it is gone.
type BPFProgram struct {
	ID       uint32
	Type     uint32 // enum bpf_prog_type
	Name     string // cut to 15 bytes by the kernel
	Tag      [8]byte
	LoadTime uint64 // nanoseconds since boot
	UID      uint32
	BTFID    uint32 // the BTF that holds its function names and source; 0 if none

	Functions []BPFFunction // the main function first
	Lines     []BPFLine     // in the order of the instructions

	// Bytecode is the instructions as the verifier left them, little-endian, with maps by id.
	// It is nil if it was not captured, and then so is References.
	Bytecode   []byte
	References []BPFReference
}

// BPFFunction is one function of a [BPFProgram].
type BPFFunction struct {
	Addr        uint64
	Code        []byte // the JIT's output
	Tag         [8]byte
	Instruction uint32 // the index of its first BPF instruction
	TypeID      uint32 // its FUNC type in the program's BTF; 0 if none
}

// BPFLine ties the code from Addr on to a line of source.
type BPFLine struct {
	Addr         uint64
	Instruction  uint32
	File, Source uint32 // offsets into the strings of the program's BTF
	Line, Column uint32
}

// BTF is the type information, with source text, that BPF programs refer to.
type BTF struct {
	ID   uint32
	Data []byte
}

// BPFReference names the map or global variable whose address a BPF instruction loads.
type BPFReference struct {
	Instruction uint32
	Name        string // such as "map counts", "total" or "table+0x8"
}
