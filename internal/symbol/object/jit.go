package object

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/perfdata"
)

// JIT names the code that one process made at run time. It is safe for concurrent use.
type JIT struct {
	store *Store
	pid   int32

	mu            sync.Mutex
	code          *machine.Object // nil if unknown
	dump, perfMap jitSource
	mixed         bool // the recording carries the maps of several processes as one

	dumpParser *jitDump          // nil unless the jitdump itself has been read
	names      map[string]string // as they are shown
	tiered     map[string]bool   // by the name that is shown
	files      map[compilation]*File
	tables     jitTables
}

// A jitKey is a process id and a [machine.Object.Life], which is 0 where a recording does not give it.
type jitKey struct {
	pid  int32
	life uint64
}

// A jitSource is what a recording carries of a file, and the file itself for the rest.
type jitSource struct {
	note           perfdata.Symbols
	carried, local jitSymbols
	tried          bool
	err            error // why local is empty
}

type jitSymbols struct {
	ranges
	at map[uint64]history
}

// A history is the symbols that have covered an address, oldest first.
type history struct {
	symbols []int32
	oneName bool
}

func (s *jitSymbols) history(addr uint64) history {
	h, ok := s.at[addr]
	if !ok && len(s.list) > 0 {
		h.symbols = s.covering(addr)
		h.oneName = !slices.ContainsFunc(h.symbols, func(i int32) bool {
			return s.list[i].Name != s.list[h.symbols[0]].Name
		})
		if s.at == nil {
			s.at = map[uint64]history{}
		}
		s.at[addr] = h
	}
	return h
}

// JITOf returns the JIT behind anonymous memory. It does no I/O.
func (s *Store) JITOf(code *machine.Object) *JIT {
	s.mu.Lock()
	j := s.jits[jitKey{pid: code.PID}]
	s.mu.Unlock()
	if j == nil {
		j = s.jit(jitKey{code.PID, code.Life})
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.code = cmp.Or(j.code, code)
	return j
}

func (s *Store) jit(key jitKey) *JIT {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.jits[key] == nil {
		s.jits[key] = &JIT{store: s, pid: key.pid}
	}
	return s.jits[key]
}

func (j *JIT) carry(note perfdata.Symbols) {
	j.mu.Lock()
	defer j.mu.Unlock()
	source := &j.perfMap
	if note.Source == perfdata.FromJITDump {
		source = &j.dump
	}
	// Modified is when the process started.
	j.mixed = j.mixed || note.Inode.Generation == 0 && source.note.Modified != 0 && source.note.Modified != note.Modified
	source.note = note
	source.carried.at = nil
	for _, s := range note.List {
		source.carried.add(s)
	}
}

// find returns the history of an address, and the symbols that it indexes.
func (j *JIT) find(
	source *jitSource, addr uint64, open func() (*os.File, error), parser func() jitParser,
) (history, []perfdata.Symbol) {
	if h := source.carried.history(addr); len(h.symbols) > 0 {
		return h, source.carried.list
	}
	h := j.findLocal(source, addr, open, parser)
	return h, source.local.list
}

func (j *JIT) findLocal(source *jitSource, addr uint64, open func() (*os.File, error), parser func() jitParser) history {
	if !source.tried {
		source.tried = true
		source.local.ranges, source.err = j.load(open, parser())
	}
	return source.local.history(addr)
}

var errLaterProcess = errors.New("a later process had the same id, and so the same names of files")

func (j *JIT) load(open func() (*os.File, error), parser jitParser) (symbols ranges, err error) {
	if j.code != nil && j.code.Replaced() && j.store.options.SymFS == "" {
		return symbols, errLaterProcess
	}
	file, err := open()
	if err != nil {
		return symbols, err
	}
	defer file.Close()
	// A part could name code that the rest replaces.
	if err := readJIT(parser, file, true, symbols.add); err != nil {
		return ranges{}, fmt.Errorf("%s: %w", file.Name(), err)
	}
	if m, ok := parser.(*perfMap); ok && m.skipped() != nil {
		j.store.warnf("%s: %v", file.Name(), m.skipped())
	}
	if len(symbols.list) == 0 {
		return symbols, fmt.Errorf("%s describes no code", file.Name())
	}
	return symbols, nil
}

func (j *JIT) openDump(dump Key) (*os.File, error) {
	s := j.store
	if s.options.SymFS != "" {
		return s.openSupplied(dump.Path)
	}
	if file, err := s.inContainer(dump); err == nil {
		return file, nil
	}
	return mapped.OpenAt(dump.Path, dump.mapped())
}

func (j *JIT) inDump(dump Key, addr, time uint64) (history, []perfdata.Symbol) {
	open := func() (*os.File, error) { return j.openDump(dump) }
	return j.find(&j.dump, addr, open, func() jitParser {
		parser := new(jitDump)
		j.dumpParser = parser
		if j.code != nil && time != 0 {
			if file := j.code.Dump(); file != nil && file.Mapped != 0 {
				parser.begun = Around(file.Mapped)
			}
		}
		return parser
	})
}

// openSupplied opens a file at its place under SymFS, or right in that folder.
func (s *Store) openSupplied(path string) (*os.File, error) {
	if file, _, err := OpenRegular(s.rooted(filepath.Base(path))); err == nil {
		return file, nil
	}
	file, _, err := OpenRegular(s.rooted(path))
	return file, err
}

// openPerfMap opens the process's map. Nothing in a map says whose it is, so one in this
// machine's /tmp must have been within the process's reach.
func (j *JIT) openPerfMap() (*os.File, error) {
	path, note := mapped.PerfMapPath(j.pid), &j.perfMap.note
	inside := path
	if note.Path != "" {
		inside = note.Path
	}
	if j.store.options.SymFS != "" {
		return j.store.openSupplied(inside)
	}
	if running := j.store.options.Running; running != nil {
		return running.PerfMap(j.pid)
	}
	if inside != path {
		return nil, fmt.Errorf("its container had no %s", inside)
	}
	file, info, err := OpenRegular(path)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // an empty one differs from the recorded
	switch recorded := j.store.options.Host; {
	case recorded != "" && recorded != host:
		err = fmt.Errorf("%s is this machine's, and the recording is from %s", path, recorded)
	case info.ModTime().UnixNano() < int64(note.Modified):
		err = fmt.Errorf("%s is older than the process", path)
	case note.Modified != 0 && mapped.StartedAfter(j.pid, time.Unix(0, int64(note.Modified))):
		err = fmt.Errorf("%s is that of a later process with the same id", path)
	case mapped.Owner(info) != 0 && mapped.Owner(info) != os.Geteuid() && !j.store.options.Trusting:
		err = fmt.Errorf("%s belongs to another user, which needs -f", path)
	default:
		return file, nil
	}
	return nil, errors.Join(err, file.Close())
}

// Loaded returns when the code that was at addr at a time was loaded, if other code has
// been there too. Any time that gives the same answer has the same name.
func (j *JIT) Loaded(dump Key, addr, time uint64) (loaded uint64, reused bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	h, list := j.inDump(dump, addr, time)
	if len(h.symbols) < 2 {
		return 0, false
	}
	if s := h.at(list, time); s != nil {
		return s.Time, true
	}
	return 1, true // before any
}

func (h history) at(list []perfdata.Symbol, time uint64) *perfdata.Symbol {
	i := sort.Search(len(h.symbols), func(i int) bool { return list[h.symbols[i]].Time > time }) - 1
	switch {
	case i >= 0 && list[h.symbols[i]].Time != 0:
		return &list[h.symbols[i]]
	case len(h.symbols) > 0 && h.oneName:
		return &list[h.symbols[0]]
	}
	return nil
}

// Symbol returns the function at addr, and the line if that is known. The key is that of the
// process's jitdump, if it mapped one. The time is CLOCK_MONOTONIC's, or 0 if that is unknown.
func (j *JIT) Symbol(dump Key, addr, time uint64) (Symbol, Line, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if dump.Path != "" {
		h, list := j.inDump(dump, addr, time)
		if s := h.at(list, time); s != nil {
			var line Line
			if time != 0 || len(h.symbols) == 1 {
				line = lineAt(s, addr)
			}
			return Symbol{Name: j.shown(s.Name), Start: s.Start, End: s.End}, line, true
		}
		if len(h.symbols) > 0 {
			j.warnOfReuse(time, list[h.symbols[0]].Time)
			return Symbol{}, Line{}, false
		}
	}
	s := j.inPerfMap(dump, addr, time)
	if s == nil {
		return Symbol{}, Line{}, false
	}
	return Symbol{Name: j.shown(s.Name), Start: s.Start, End: s.End}, Line{}, true
}

// inPerfMap returns the entry for an address, or nil. Without times, that is the last.
func (j *JIT) inPerfMap(dump Key, addr, time uint64) *perfdata.Symbol {
	parser := func() jitParser { return new(perfMap) }
	h, list := j.find(&j.perfMap, addr, j.openPerfMap, parser)
	if len(h.symbols) == 0 {
		j.warnOfFile(dump)
		return nil
	}
	if j.mixed && !h.oneName {
		j.store.warnedOfMap.Do(func() {
			j.store.warnf("some JIT code of process %d has no names: several processes had that id, "+
				"and the recording does not say which map is whose", j.pid)
		})
		return nil
	}
	s := &list[h.symbols[len(h.symbols)-1]]
	if s.Time >= firstDate && time >= firstDate {
		s = h.listedAt(list, time)
	} else if !h.oneName {
		j.warnOfUndated(h, list)
	}
	if j.perfMap.note.Size == 0 {
		return s
	}
	// The carried map is older than the recording. If the file still has the entry, it has only grown
	// since, by code that came too late. If not, it was written anew to describe this recording.
	now := j.findLocal(&j.perfMap, addr, j.openPerfMap, parser)
	local := j.perfMap.local.list
	same := func(i int32) bool { return local[i].Name == s.Name && local[i].Start == s.Start }
	if len(now.symbols) == 0 || slices.ContainsFunc(now.symbols, same) {
		return s
	}
	j.store.warnedOfMap.Do(func() {
		j.store.warnf("%s was older than the recording, and has been written anew. Using the new one.",
			j.perfMap.note.Path)
	})
	return &local[now.symbols[len(now.symbols)-1]]
}

func lineAt(s *perfdata.Symbol, addr uint64) Line {
	i := sort.Search(len(s.Lines), func(i int) bool { return uint64(s.Lines[i].Offset) > addr-s.Start }) - 1
	if i < 0 {
		return Line{}
	}
	return Line{File: s.Lines[i].File, Line: int(s.Lines[i].Line)}
}

func (j *JIT) warnOfReuse(sampled, loaded uint64) {
	fix := "Record with -k mono, the clock of its jitdump"
	if loaded == 0 {
		fix = "Its jitdump is not timed by CLOCK_MONOTONIC. Unset JITDUMP_USE_ARCH_TIMESTAMP if that is set, " +
			"and record with -k mono"
	} else if sampled != 0 {
		fix = "Its jitdump has them all loaded after the sample, so it may be timed by another clock"
	}
	j.store.warnedOfReuse.Do(func() {
		j.store.warnf("some JIT code of process %d has no names: several functions were at its address in turn, "+
			"and the recording's times do not say which ran.\n%s", j.pid, fix)
	})
}

// warnOfFile speaks once for all processes, which in a system-wide recording are many.
func (j *JIT) warnOfFile(dump Key) {
	err := j.perfMap.err
	fix := "Have the JIT write it (node --perf-basic-prof, python -X perf, " +
		"java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit), " +
		"or put it in a folder DIR, and add --symfs DIR"
	if dump.Path != "" {
		err, fix = j.dump.err, "Put "+filepath.Base(dump.Path)+" in a folder DIR, and add --symfs DIR"
	}
	if err == nil || j.store.options.JITExplained || len(j.perfMap.carried.list)+len(j.dump.carried.list) > 0 {
		return
	}
	if path, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s does not exist", path.Path)
	}
	j.store.warnedOfJIT.Do(func() {
		j.store.warnf("no symbols for the JIT code of process %d: %v.\n%s", j.pid, err, fix)
	})
}
