package bytecode

import (
	"fmt"
	"strings"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/record"
)

// Describe adds its bytecode and references to a program. One that is gone is left as it is.
func Describe(p *record.BPFProgram) {
	// cilium/ebpf loads programs of its own to learn how to read one, and those would be recorded.
	id := struct{ id, next, flags uint32 }{id: p.ID}
	fd, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_PROG_GET_FD_BY_ID, uintptr(unsafe.Pointer(&id)), unsafe.Sizeof(id))
	if errno != 0 {
		return
	}
	defer unix.Close(int(fd))
	p.Bytecode = read(uint32(fd))
	maps := map[uint32]*mapNames{}
	for in := range All(p.Bytecode) {
		load, ok := in.Map()
		if !ok {
			continue
		}
		if maps[load.ID] == nil {
			maps[load.ID] = describeMap(load)
		}
		p.References = append(p.References, record.BPFReference{Instruction: in.Index, Name: maps[load.ID].of(load)})
	}
}

// programInfo is the start of the kernel's bpf_prog_info.
type programInfo struct {
	_    [20]byte
	size uint32
	_    uint64
	code *byte
}

func (info *programInfo) fill(fd uint32) bool {
	attr := struct {
		fd, size uint32
		info     *programInfo
	}{fd, uint32(unsafe.Sizeof(*info)), info}
	_, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_OBJ_GET_INFO_BY_FD,
		uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr))
	return errno == 0
}

func read(fd uint32) []byte {
	var sizes programInfo
	if !sizes.fill(fd) || sizes.size == 0 {
		return nil
	}
	code := make([]byte, sizes.size)
	// The kernel clears the pointer if it withholds the code.
	if info := (programInfo{size: sizes.size, code: &code[0]}); !info.fill(fd) || info.code == nil {
		return nil
	}
	return code
}

// mapNames holds the name of a map, and the variables in it if it is a section of globals.
type mapNames struct {
	name      string
	variables []btf.VarSecinfo
}

func describeMap(load MapLoad) *mapNames {
	names := &mapNames{name: fmt.Sprint("#", load.ID)}
	m, err := ebpf.NewMapFromID(ebpf.MapID(load.ID))
	if err != nil {
		return names
	}
	defer m.Close()
	info, err := m.Info()
	if err != nil || info.Name == "" {
		return names
	}
	names.name = info.Name
	// Loaders name such a map after its section, some with the object's name before it.
	dot := strings.Index(info.Name, ".")
	if id, ok := info.BTFID(); ok && dot >= 0 {
		names.variables = variablesIn(id, info.Name[dot:])
	}
	return names
}

func variablesIn(id btf.ID, name string) []btf.VarSecinfo {
	handle, err := btf.NewHandleFromID(id)
	if err != nil {
		return nil
	}
	defer handle.Close()
	var section *btf.Datasec
	if types, err := handle.Spec(nil); err != nil || types.TypeByName(name, &section) != nil {
		return nil
	}
	return section.Vars
}

func (m *mapNames) of(load MapLoad) string {
	if !load.InValue {
		return "map " + m.name
	}
	for _, v := range m.variables {
		switch offset := load.Offset - v.Offset; {
		case offset == 0:
			return v.Type.TypeName()
		case offset < v.Size:
			return fmt.Sprintf("%s+%#x", v.Type.TypeName(), offset)
		}
	}
	return fmt.Sprintf("value of %s+%#x", m.name, load.Offset)
}
