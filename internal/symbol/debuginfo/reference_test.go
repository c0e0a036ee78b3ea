package debuginfo

import (
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func TestGoProgramAgreesWithDebugDWARF(t *testing.T) {
	testenv.NeedHost(t)
	compareEveryAddress(t, testenv.Program(t, "internal/test/prog/chain"))
}

func TestGCCProgramsAgreeWithDebugDWARF(t *testing.T) {
	testenv.NeedHost(t)
	source, err := os.ReadFile("testdata/inlined.cc")
	if err != nil {
		t.Fatal(err)
	}
	for _, flags := range []string{
		"-gdwarf-2",
		"-gdwarf-4",
		"-gdwarf-5",
		"-gdwarf-5 -flto",
		"-gdwarf-4 -ffunction-sections -Wl,--gc-sections",
		"-gdwarf-5 -ffunction-sections -Wl,--gc-sections",
	} {
		t.Run(flags, func(t *testing.T) {
			compareEveryAddress(t, testenv.Compile(t, "inlined.cc", string(source), strings.Fields("-O2 "+flags)...))
		})
	}
}

// compareEveryAddress checks the frames of each byte of a program's .text.
func compareEveryAddress(t *testing.T, program string) {
	file, err := elf.Open(program)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	ours := infoOf(debugSections(t, file))
	theirs := newReference(t, file)
	var wrong, inlined int
	for i := range theirs.places {
		addr := theirs.start + uint64(i)
		want := theirs.frames(i)
		if len(want) > 2 && want[0].Line != 0 {
			inlined++
		}
		got, err := ours.Frames(addr, true)
		if len(got) == 0 {
			got = []Frame{{}} // all is unknown
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("at %#x: error %v\n got %v\nwant %v", addr, err, got, want)
			if wrong++; wrong == 10 {
				t.FailNow()
			}
		}
	}
	t.Logf("%d addresses, %d of them in calls that are inlined two deep or more", len(theirs.places), inlined)
	if inlined == 0 {
		t.Error("the program has no nested inlined calls to compare")
	}
}

func debugSections(t *testing.T, file *elf.File) map[string]string {
	sections := map[string]string{}
	for _, s := range file.Sections {
		if name, ok := strings.CutPrefix(s.Name, ".debug_"); ok {
			data, err := s.Data()
			if err != nil {
				t.Fatal(err)
			}
			sections[name] = string(data)
		}
	}
	return sections
}

// A reference holds what debug/dwarf says of each byte of code. It fills in whole ranges
// where the reader under test searches, so that the two share no method.
type reference struct {
	t      *testing.T
	data   *dwarf.Data
	start  uint64      // the address of .text
	places []Frame     // by offset in .text, without the function
	calls  []*function // by offset in .text, the innermost
}

// A function is a function's code, or one inlined call of it.
type function struct {
	name     string
	caller   *function // nil unless it is inlined
	callFile string
	callLine int
}

func newReference(t *testing.T, file *elf.File) *reference {
	text := file.Section(".text")
	data, err := file.DWARF()
	r := &reference{t, data, text.Addr, make([]Frame, text.Size), make([]*function, text.Size)}
	r.check(err)
	entries := data.Reader()
	for root := r.next(entries); root != nil; root = r.next(entries) {
		files := r.readLines(root)
		if root.Children {
			r.readChildren(entries, files, nil)
		}
	}
	return r
}

func (r *reference) check(err error) {
	if err != nil {
		r.t.Helper()
		r.t.Fatal(err)
	}
}

func (r *reference) next(entries *dwarf.Reader) *dwarf.Entry {
	e, err := entries.Next()
	r.check(err)
	return e
}

// fill sets the elements of byOffset that stand for the addresses [start, end).
func fill[T any](r *reference, byOffset []T, start, end uint64, value T) {
	for addr := max(start, r.start); addr < min(end, r.start+uint64(len(byOffset))); addr++ {
		byOffset[addr-r.start] = value
	}
}

// readLines fills in the places of a unit's code, and returns the paths of its files.
func (r *reference) readLines(root *dwarf.Entry) []string {
	rows, err := r.data.LineReader(root)
	r.check(err)
	if rows == nil {
		return nil
	}
	folder, _ := root.Val(dwarf.AttrCompDir).(string)
	fullPath := func(file *dwarf.LineFile) string {
		switch {
		case file == nil:
			return ""
		case path.IsAbs(file.Name), strings.HasPrefix(path.Clean(file.Name), path.Clean(folder)+"/"):
			// debug/dwarf joins the compiler's folder to some names, and not to others.
			return path.Clean(file.Name)
		}
		return path.Join(folder, file.Name)
	}
	previous := dwarf.LineEntry{EndSequence: true}
	for {
		var row dwarf.LineEntry
		err := rows.Next(&row)
		if errors.Is(err, io.EOF) {
			break
		}
		r.check(err)
		if !previous.EndSequence && previous.Line != 0 {
			fill(r, r.places, previous.Address, row.Address, Frame{File: fullPath(previous.File), Line: previous.Line})
		}
		previous = row
	}
	var paths []string
	for _, file := range rows.Files() {
		paths = append(paths, fullPath(file))
	}
	return paths
}

// readChildren fills in the functions among an entry's descendants. Inner ones overwrite outer ones.
func (r *reference) readChildren(entries *dwarf.Reader, files []string, outer *function) {
	for e := r.next(entries); e != nil && e.Tag != 0; e = r.next(entries) {
		inner := outer
		if e.Tag == dwarf.TagSubprogram || e.Tag == dwarf.TagInlinedSubroutine {
			inner = r.readFunction(e, files, outer)
		}
		if e.Children {
			r.readChildren(entries, files, inner)
		}
	}
}

func (r *reference) readFunction(e *dwarf.Entry, files []string, outer *function) *function {
	const attrOldLinkageName = 0x2007 // what gcc writes before DWARF 4
	linkage := cmp.Or(r.inherited(e, dwarf.AttrLinkageName), r.inherited(e, attrOldLinkageName))
	f := &function{name: cmp.Or(linkage, r.inherited(e, dwarf.AttrName))}
	if e.Tag == dwarf.TagInlinedSubroutine {
		file, _ := e.Val(dwarf.AttrCallFile).(int64)
		line, _ := e.Val(dwarf.AttrCallLine).(int64)
		f.caller = outer
		f.callFile = files[file]
		f.callLine = int(line)
	}
	ranges, err := r.data.Ranges(e)
	r.check(err)
	for _, span := range ranges {
		fill(r, r.calls, span[0], span[1], f)
	}
	return f
}

// inherited returns a string of an entry, or of the declaration that it refers to.
func (r *reference) inherited(e *dwarf.Entry, attribute dwarf.Attr) string {
	if text, ok := e.Val(attribute).(string); ok {
		return text
	}
	for _, link := range []dwarf.Attr{dwarf.AttrAbstractOrigin, dwarf.AttrSpecification} {
		if offset, ok := e.Val(link).(dwarf.Offset); ok {
			entries := r.data.Reader()
			entries.Seek(offset)
			return r.inherited(r.next(entries), attribute)
		}
	}
	return ""
}

// frames returns the frames at an offset in .text, innermost first.
func (r *reference) frames(offset int) []Frame {
	frames := []Frame{r.places[offset]}
	for f := r.calls[offset]; f != nil; f = f.caller {
		frames[len(frames)-1].Function = f.name
		if f.caller != nil {
			frames = append(frames, Frame{File: f.callFile, Line: f.callLine})
		}
	}
	return frames
}
