package object

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
)

const procKallsyms = "/proc/kallsyms"

// ErrHidden says that the kernel shows this user zeros for its addresses.
var ErrHidden error = hiddenError{}

type hiddenError struct{}

func (hiddenError) Error() string {
	fix := "run as root with kernel.kptr_restrict below 2"
	if os.Geteuid() == 0 {
		fix = "root needs CAP_SYSLOG, and kernel.kptr_restrict below 2"
	}
	return "the kernel hides its addresses from this user (kernel.kptr_restrict, kernel.perf_event_paranoid).\n" +
		"To see them, " + fix + ", or: sudo sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1"
}

// kallsyms is a list of the symbols of a kernel and of its modules.
type kallsyms struct {
	kernel     elffile.Table
	modules    map[string]*elffile.Table
	references map[string]uint64 // the symbols that recordings count from
}

type kallsymsLine struct {
	addr         uint64
	kind         byte
	name, module []byte
}

// hexDigits has each digit's value plus one. A branch between digits and letters is often mispredicted.
var hexDigits = func() (values [256]byte) {
	for i := range byte(16) {
		values["0123456789abcdef"[i]], values["0123456789ABCDEF"[i]] = i+1, i+1
	}
	return values
}()

// skipBlanks leaves at least the last byte.
func skipBlanks(text []byte) []byte {
	for len(text) > 1 && text[0] <= ' ' {
		text = text[1:]
	}
	return text
}

// parseKallsymsLine parses "ADDRESS KIND NAME [MODULE]".
func parseKallsymsLine(text []byte) (line kallsymsLine, ok bool) {
	text = bytes.TrimSpace(text)
	digits := 0
	var addr uint64
	for ; digits < len(text) && hexDigits[text[digits]] != 0; digits++ {
		addr = addr<<4 | uint64(hexDigits[text[digits]]-1)
	}
	if digits == 0 || digits > 16 || digits == len(text) || text[digits] > ' ' {
		return line, false
	}
	rest := skipBlanks(text[digits:])
	if len(rest) < 3 || rest[1] > ' ' {
		return line, false
	}
	line.addr, line.kind, line.name = addr, rest[0], skipBlanks(rest[1:])
	if last := len(line.name) - 1; line.name[last] == ']' {
		if open := bytes.LastIndexByte(line.name, '['); open > 0 {
			line.name, line.module = bytes.TrimSpace(line.name[:open]), line.name[open+1:last]
		}
	}
	return line, true
}

func isReference(name []byte) bool { return string(name) == "_text" || string(name) == "_stext" }

// scanKallsyms passes each symbol to visit, until that returns false.
func scanKallsyms(r io.Reader, buffer int, visit func(kallsymsLine) bool) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, buffer), bufio.MaxScanTokenSize)
	for lines.Scan() {
		if line, ok := parseKallsymsLine(lines.Bytes()); ok && !visit(line) {
			break
		}
	}
	return lines.Err()
}

// KernelText returns the name and the address of the symbol at which the running
// kernel's code starts. The error is [ErrHidden] if this user may not know.
func KernelText() (name string, addr uint64, err error) {
	file, err := os.Open(procKallsyms)
	if err != nil {
		return "", 0, err
	}
	defer file.Close()
	err = scanKallsyms(file, 1024, func(line kallsymsLine) bool {
		if name != "" && line.addr != addr {
			return false
		}
		if isReference(line.name) {
			name, addr = string(line.name), line.addr
		}
		return name == "" || name != "_text" && addr != 0
	})
	switch {
	case err != nil:
		return "", 0, err
	case name == "":
		return "", 0, errors.New(procKallsyms + " has neither _text nor _stext")
	case addr == 0:
		return name, 0, ErrHidden
	}
	return name, addr, nil
}

func readKallsyms(path string) (*kallsyms, error) {
	file, _, err := OpenRegular(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	k, err := parseKallsyms(file)
	if errors.Is(err, ErrHidden) && path != procKallsyms {
		return nil, fmt.Errorf("the addresses in %s are all zero: copy /proc/kallsyms as root", path)
	}
	if err != nil && !errors.Is(err, ErrHidden) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return k, err
}

func parseKallsyms(r io.Reader) (*kallsyms, error) {
	const pageSize, usualSymbols, usualName = 4096, 1 << 17, 24
	k := &kallsyms{modules: map[string]*elffile.Table{}, references: map[string]uint64{}}
	k.kernel = elffile.NewTable(usualSymbols, usualSymbols*usualName)
	hidden := false
	err := scanKallsyms(r, bufio.MaxScanTokenSize, func(line kallsymsLine) bool {
		if isReference(line.name) && line.module == nil {
			k.references[string(line.name)], hidden = line.addr, line.addr == 0
		}
		if kind := line.kind | 0x20; (kind == 't' || kind == 'w' || kind == 'd' || kind == 'b') && line.name[0] != '$' {
			k.table(line.module).AddUnsized(line.name, line.addr)
		}
		return !hidden
	})
	switch {
	case err != nil:
		return nil, err
	case hidden:
		return nil, ErrHidden
	case len(k.kernel.Entries) == 0:
		return nil, errors.New("no line has the form of /proc/kallsyms: ADDRESS KIND NAME")
	}
	finish := func(t *elffile.Table) {
		t.Finish()
		if n := len(t.Entries); n > 0 { // nothing follows the last symbol to end it
			t.Entries[n-1].End = (t.Entries[n-1].Start + 2*pageSize - 1) &^ (pageSize - 1)
		}
	}
	finish(&k.kernel)
	for _, t := range k.modules {
		finish(t)
	}
	return k, nil
}

func (k *kallsyms) table(module []byte) *elffile.Table {
	if module == nil {
		return &k.kernel
	}
	t := k.modules[string(module)]
	if t == nil {
		t = &elffile.Table{}
		k.modules[string(module)] = t
	}
	return t
}
