package elffile

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/sideband-perf/sideband/internal/wire"
)

// maxNotes bounds the search for a build id, which is among the first notes.
const maxNotes = 1 << 16

func (m *Image) buildID() string {
	search := func(offset, size, align uint64) string {
		notes, _ := m.Read(offset, min(size, maxNotes)) // unreadable notes hold no id
		return NoteBuildID(notes, m.ByteOrder, align)
	}
	for _, s := range m.Sections {
		if s.Type == elf.SHT_NOTE {
			if id := search(s.Offset, s.FileSize, s.Addralign); id != "" {
				return id
			}
		}
	}
	for _, p := range m.Progs {
		if p.Type == elf.PT_NOTE {
			if id := search(p.Off, p.Filesz, p.Align); id != "" {
				return id
			}
		}
	}
	return ""
}

// NoteBuildID returns the GNU build id among ELF notes, or "".
func NoteBuildID(notes []byte, order binary.ByteOrder, align uint64) string {
	const gnuBuildID = 3
	if align != 8 {
		align = 4
	}
	c := wire.New(notes, wire.IsBig(order))
	padded := func(size uint32) []byte {
		c.Bytes(-uint64(c.Pos()) % align)
		return c.Bytes(uint64(size))
	}
	for c.Len() > 0 && c.Err() == nil {
		nameSize := c.U32()
		size := c.U32()
		kind := c.U32()
		name := c.Bytes(uint64(nameSize))
		id := padded(size)
		if kind == gnuBuildID && string(name) == "GNU\x00" && c.Err() == nil {
			return string(id)
		}
		padded(0)
	}
	return ""
}

// recordedIDSize is the room that a recording has for a build id.
const recordedIDSize = 20

// SameID compares a file's build id with a recording's, which may have been cut, or padded with zeros.
func SameID(actual, recorded string) bool {
	if len(recorded) == recordedIDSize && len(actual) > recordedIDSize {
		actual = actual[:recordedIDSize]
	}
	padding, ok := strings.CutPrefix(recorded, actual)
	return ok && actual != "" && strings.Trim(padding, "\x00") == ""
}

// MismatchError reports a file that is not the build that was asked for.
type MismatchError struct{ Path, ID string }

func (e *MismatchError) Error() string {
	if e.ID == "" {
		return e.Path + " is another build, with no build id"
	}
	return fmt.Sprintf("%s is another build, with build id %x", e.Path, e.ID)
}

// CheckID returns a [MismatchError] unless the file has the build id. Any file will do for an empty id.
func (m *Image) CheckID(id string) error {
	if id != "" && !SameID(m.ID, id) {
		return &MismatchError{m.Path, m.ID}
	}
	return nil
}
