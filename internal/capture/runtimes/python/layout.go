package python

import "encoding/binary"

// A layout is the offsets of the fields that are read, as one version's headers give them for
// 64 bits. It is struct layout of frames.c. An offset that a version lacks is 0.
type layout struct {
	Minor uint16 // of the version

	Interpreters             uint16 // in _PyRuntime
	NextInterpreter, Threads uint16 // in an interpreter

	// These are in a thread's state. In 3.11 and 3.12, Frame is in its C frame.
	NextThread, ThreadID, Frame, CFrame uint16
	PreviousCFrame                      uint16 // in a C frame, which is in a call of the evaluation loop

	// These are in a frame. Entry is is_entry in 3.11, and later the owner.
	Previous, Code, Instruction, Entry, CopyIndex, FrameSize uint16
	// These are in a code object. Without the GIL, each thread may have a copy of the bytecode.
	Name, File, FirstLine, Lines, Bytecode, Copies uint16

	// Header is the size of a PyObject, which ends in its type. A string or a bytes goes on with
	// its length and its hash, and then has its flags or its data.
	Header, KindShift, ASCIIText, WideText uint16

	_ [3]uint16
}

// The versions that can be read are 3.oldest to 3.newest.
const oldest, newest = 9, 14

// layoutOf returns the layout of Python 3.minor, which must be one that can be read.
func layoutOf(minor uint16, freeThreaded bool) layout {
	l := layout{
		Minor: minor, Interpreters: 32, Threads: 8, NextThread: 8, ThreadID: 176, Frame: 24,
		Previous: 24, Code: 32, Instruction: 104, FrameSize: 108,
		Name: 112, File: 104, FirstLine: 40, Lines: 120,
		Header: 16, KindShift: 2, ASCIIText: 48, WideText: 72,
	}
	// Each version is told by how it differs from the one before.
	if minor >= 10 {
		l.CFrame, l.PreviousCFrame = 48, 8
		l.Instruction, l.FrameSize = 96, 100
	}
	if minor >= 11 {
		l.Interpreters, l.Threads = 40, 16
		l.ThreadID, l.Frame, l.CFrame, l.PreviousCFrame = 152, 8, 56, 16
		l.Previous, l.Instruction, l.Entry, l.FrameSize = 48, 56, 68, 72
		l.Name, l.File, l.FirstLine, l.Lines, l.Bytecode = 128, 112, 72, 136, 184
	}
	if minor >= 12 {
		l.Threads = 72
		l.ThreadID, l.Frame, l.PreviousCFrame = 136, 0, 8
		l.Previous, l.Code, l.Entry = 8, 0, 70
		l.FirstLine, l.Bytecode = 68, 192
		l.ASCIIText, l.WideText = 40, 56
	}
	if minor >= 13 {
		l.Interpreters, l.NextInterpreter, l.Threads = 632, 7264, 7344
		l.ThreadID, l.Frame, l.CFrame, l.PreviousCFrame = 152, 72, 0, 0
		l.Bytecode = 200
	}
	if minor >= 14 {
		l.Interpreters, l.NextInterpreter = 808, 7272
		l.Entry, l.FrameSize = 74, 80
		l.Bytecode = 208
	}
	if freeThreaded {
		l.dropGIL()
	}
	return l
}

func (l *layout) dropGIL() {
	const largerHeader = 16
	for _, offset := range []*uint16{&l.Name, &l.File, &l.FirstLine, &l.Lines, &l.Bytecode, &l.Header, &l.ASCIIText, &l.WideText} {
		*offset += largerHeader
	}
	if l.Minor >= 14 {
		l.CopyIndex, l.Entry = 72, 78
		l.Copies, l.Bytecode = 224, 232
		l.KindShift = 8
	}
}

// From 3.13, _PyRuntime starts with a table of its own offsets: a cookie, the version,
// whether it is free-threaded, and then a word for each field.
const (
	tableCookie = "xdebugpy"
	tableSize   = 8 * 64
)

// follow takes from that table the offsets in the large structures, which a patch release may move.
func (l *layout) follow(table []byte) {
	places := map[*uint16]int{&l.Interpreters: 5, &l.NextInterpreter: 8, &l.Threads: 9}
	if l.Minor == 13 {
		places[&l.NextThread], places[&l.Frame], places[&l.ThreadID] = 21, 23, 24
	} else {
		places[&l.NextThread], places[&l.Frame], places[&l.ThreadID] = 24, 26, 27
	}
	for offset, place := range places {
		*offset = uint16(binary.LittleEndian.Uint64(table[8*place:]))
	}
}
