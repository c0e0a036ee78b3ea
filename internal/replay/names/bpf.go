package names

import (
	"maps"
	"slices"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// programs holds the BPF programs that were captured, and their types.
type programs struct {
	byID map[uint32]*record.BPFProgram
	btf  map[uint32][]byte

	// The ids in the order of their arrival, for letting go of the oldest.
	programOrder, btfOrder []uint32
	// How much of the header's lists has been taken in.
	seenPrograms, seenBTF int
	kept                  int // the programs that the last trim left
}

func (p *programs) follow(h *perfdata.Header) {
	if len(h.BPFPrograms) >= p.seenPrograms && len(h.BTF) >= p.seenBTF {
		p.add(h.BPFPrograms[p.seenPrograms:], h.BTF[p.seenBTF:])
		p.seenPrograms, p.seenBTF = len(h.BPFPrograms), len(h.BTF)
	}
}

func (p *programs) add(list []record.BPFProgram, types []record.BTF) {
	if p.byID == nil {
		p.byID, p.btf = map[uint32]*record.BPFProgram{}, map[uint32][]byte{}
	}
	for _, program := range list {
		if p.byID[program.ID] == nil {
			p.byID[program.ID] = &program
			p.programOrder = append(p.programOrder, program.ID)
		}
	}
	for _, btf := range types {
		if _, known := p.btf[btf.ID]; !known {
			p.btf[btf.ID] = btf.Data
			p.btfOrder = append(p.btfOrder, btf.ID)
		}
	}
}

// of returns the program that a function belongs to, or nil if that was not captured.
func (p *programs) of(o *machine.Object, m *machine.Machine) *record.BPFProgram {
	atBase := func(f record.BPFFunction) bool { return f.Addr == o.Base }
	for _, id := range m.Programs(o) {
		if program := p.byID[id]; program != nil && slices.ContainsFunc(program.Functions, atBase) {
			return program
		}
	}
	return nil
}

// A live namer keeps this many of the latest programs, and this much of the latest BTF.
const recentPrograms, recentBTFBytes = 1024, 16 << 20

// trim lets go of all but the latest, and of those that inUse accepts.
func (p *programs) trim(inUse func(*record.BPFProgram) bool) {
	old := max(0, len(p.programOrder)-recentPrograms)
	for _, id := range p.programOrder[:old] {
		if !inUse(p.byID[id]) {
			delete(p.byID, id)
		}
	}
	p.programOrder = slices.DeleteFunc(p.programOrder, func(id uint32) bool { return p.byID[id] == nil })

	kept := map[uint32]bool{}
	for _, program := range p.byID {
		kept[program.BTFID] = true
	}
	size := 0
	for _, id := range slices.Backward(p.btfOrder) {
		kept[id] = kept[id] || size < recentBTFBytes
		size += len(p.btf[id])
	}
	maps.DeleteFunc(p.btf, func(id uint32, _ []byte) bool { return !kept[id] })
	p.btfOrder = slices.DeleteFunc(p.btfOrder, func(id uint32) bool { return !kept[id] })
}

// AddBPF takes in programs and types that come beside a recording's records, as a live one's do.
func (n *Namer) AddBPF(list []record.BPFProgram, types []record.BTF) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.bpf.add(list, types)
}

// Program returns the file of one of the recording's BPF programs.
func (n *Namer) Program(p *record.BPFProgram) *object.File {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.store.BPF(*p, n.bpf.btf[p.BTFID])
}

// ProgramsAt returns the recording's BPF programs whose code lay at an address, at any time.
func (n *Namer) ProgramsAt(addr uint64) []*record.BPFProgram {
	n.mu.RLock()
	defer n.mu.RUnlock()
	holds := func(f record.BPFFunction) bool { return addr-f.Addr < uint64(len(f.Code)) }
	var found []*record.BPFProgram
	for _, id := range n.bpf.programOrder {
		if program := n.bpf.byID[id]; slices.ContainsFunc(program.Functions, holds) {
			found = append(found, program)
		}
	}
	return found
}

// JumpTargets is [machine.Machine.JumpTargets].
func (n *Namer) JumpTargets(o *machine.Object, addr uint64) []string {
	return n.machine.JumpTargets(o, addr)
}
