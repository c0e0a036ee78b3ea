package python

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"strconv"

	"github.com/sideband-perf/sideband/internal/capture/runtimes"
)

// A process is where one has its interpreter. It is struct process of frames.c.
type process struct {
	Runtime, CodeType uint64
	Layout            layout
}

// An image is how the programs know a process. A fork keeps it and an exec does not, so a worker
// is read from its first sample. Nor does it depend on a pid namespace. It is struct image of frames.c.
type image struct{ StartCode, StartStack uint64 }

// imageOf fails for a process that is in the middle of its exec.
func imageOf(pid, tid int32) (image, bool) {
	const startCode, startStack = 23, 25 // counted from the state
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/stat", pid, tid))
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= startStack {
		return image{}, false
	}
	var m image
	m.StartCode, _ = strconv.ParseUint(string(fields[startCode]), 10, 64)
	m.StartStack, _ = strconv.ParseUint(string(fields[startStack]), 10, 64)
	return m, m.StartCode > 1 && m.StartStack != 0
}

// These bound what is read of a process from outside.
const (
	maxText     = 1024
	codeBudget  = 1 << 20
	stackBudget = 2 << 20
)

// describe reads a code object. What it cannot read is left empty.
func (p *process) describe(from io.ReaderAt, addr uint64) description {
	m, l := runtimes.NewMemory(from, codeBudget), &p.Layout
	if m.U64(addr+uint64(l.Header)-8) != p.CodeType {
		return description{}
	}
	d := description{minor: l.Minor, firstLine: int32(m.U32(addr + uint64(l.FirstLine)))}
	d.name = p.text(m, m.U64(addr+uint64(l.Name)))
	d.file = p.text(m, m.U64(addr+uint64(l.File)))
	table := m.U64(addr+uint64(l.Lines)) + uint64(l.Header)
	d.lines = m.Bytes(table+16, int(m.U64(table)))
	return d
}

func (p *process) text(m *runtimes.Memory, addr uint64) string {
	const isASCII = 0x10
	l := &p.Layout
	length := m.U64(addr + uint64(l.Header))
	flags := m.U32(addr+uint64(l.Header)+16) >> l.KindShift
	width, start := int(flags&7), l.WideText
	if flags&isASCII != 0 {
		start = l.ASCIIText
	}
	return decodeText(m.Bytes(addr+uint64(start), min(int(min(length, maxText))*width, maxText)), width)
}

// A walk reads the frames of a thread that is blocked, as frames.c does for one that runs.
type walk struct {
	*process
	memory  *runtimes.Memory
	reading reading
	objects []uint64 // the code object of each frame
}

// walkBlocked reads the frames of the thread with a stack pointer, which may be its process's first.
func (p *process) walkBlocked(from io.ReaderAt, threads *threadList, sp uint64, first bool) *walk {
	w := &walk{process: p, memory: runtimes.NewMemory(from, stackBudget), reading: reading{cause: forWait}}
	id, doubtful := threads.idOf(sp, first)
	w.reading.doubtful = doubtful
	for _, state := range threads.all {
		// A thread has a state in each interpreter that it has entered, and may have left one since.
		if id != 0 && state.id == id && w.pointer(state.addr, p.Layout.ThreadID) == id {
			w.addFrames(state.addr)
		}
	}
	if w.memory.Err() != nil {
		w.reading.status = broken
	}
	return w
}

func (w *walk) pointer(addr uint64, offset uint16) uint64 { return w.memory.U64(addr + uint64(offset)) }

func (w *walk) addFrames(state uint64) {
	const entryOwner = 3
	l, r := &w.Layout, &w.reading
	var cframe uint64
	if l.CFrame != 0 {
		cframe = w.pointer(state, l.CFrame)
	}
	if l.Minor == 11 || l.Minor == 12 {
		state = cframe
	}
	for addr := w.pointer(state, l.Frame); addr != 0 && r.status == whole; addr = w.pointer(addr, l.Previous) {
		entry := w.memory.U8(addr + uint64(l.Entry))
		if l.Minor >= 12 && entry >= entryOwner {
			if len(r.frames) > 0 {
				r.frames[len(r.frames)-1].entry = uint32(addr) | 1
			}
			continue
		}
		var called uint32
		if l.Minor < 11 || l.Minor == 11 && entry != 0 {
			called = uint32(cframe) | 1
			if cframe != 0 {
				cframe = w.pointer(cframe, l.PreviousCFrame)
			}
		}
		w.addFrame(addr, called)
	}
}

var keySeed = maphash.MakeSeed()

func (w *walk) addFrame(addr uint64, entry uint32) {
	l, r := &w.Layout, &w.reading
	object := w.pointer(addr, l.Code) &^ 3
	if w.pointer(object, l.Header-8) != w.CodeType {
		r.status = broken
		return
	}
	if len(r.frames) == maxFrames {
		r.status = deep
		return
	}
	identity := [...]uint64{
		w.Runtime, object, uint64(w.memory.U32(object + uint64(l.FirstLine))),
		w.contents(w.pointer(object, l.Name), l.ASCIIText),
		w.contents(w.pointer(object, l.File), l.ASCIIText),
		w.contents(w.pointer(object, l.Lines), l.Header+16),
	}
	r.frames = append(r.frames, frame{codeKey(maphash.Comparable(keySeed, identity)), w.offset(addr, object), entry})
	w.objects = append(w.objects, object)
}

// contents returns a hash of the place and the last bytes of a string or a bytes, whose data starts at an offset.
func (w *walk) contents(object uint64, data uint16) uint64 {
	const size = 24
	end := object + uint64(data) + w.pointer(object, w.Layout.Header)
	return end ^ maphash.Bytes(keySeed, w.memory.Bytes(end-size, size))
}

// offset returns that of a frame's instruction, in bytes.
func (w *walk) offset(addr, object uint64) int32 {
	l := &w.Layout
	instruction := w.pointer(addr, l.Instruction)
	switch l.Minor {
	case 9:
		return int32(instruction)
	case 10:
		return 2 * int32(instruction)
	}
	start := object + uint64(l.Bytecode)
	if l.Copies != 0 {
		start = w.memory.U64(w.pointer(object, l.Copies) + 8 + 8*uint64(w.memory.U32(addr+uint64(l.CopyIndex))))
	}
	return int32(instruction - start)
}
