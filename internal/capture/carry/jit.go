package carry

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/perfdata"
)

// jit follows the files of a process whose generated code was hit.
type jit struct {
	pid       int32
	life      uint64 // see [machine.Object.Life]
	home      *mapped.Home
	perfMap   *object.JITPicker
	announced bool   // the recording has a note of the perf map
	oldSize   uint64 // of a perf map that has not been written since the recording began
	named     bool   // one of its files has given a symbol

	dump     *object.JITPicker // nil until the process has mapped a jitdump
	dumpFile *mapped.File      // nil if that could not be opened
}

// A jitKey tells apart the processes that have had one id.
type jitKey struct {
	pid  int32
	life uint64
}

func (n *namer) hitJIT(code *machine.Object, addr uint64) {
	key := jitKey{code.PID, code.Life}
	j := n.jits[key]
	if j == nil {
		j = &jit{pid: code.PID, life: code.Life, home: n.holder.Home(code.PID)}
		j.perfMap = object.NewJITPicker(perfdata.FromPerfMap)
		n.jits[key] = j
	}
	if dump := code.Dump(); dump != nil && j.dump == nil {
		j.dump = object.NewJITPicker(perfdata.FromJITDump)
		j.dump.Expect(n.dumpPeriod(j, dump))
		file, err := n.holder.Open(mapped.Mapping{Key: mapped.KeyOf(dump), PID: code.PID, TID: code.PID})
		if err != nil {
			n.gaps.add(dump.Path, err)
		}
		j.dumpFile = file
	}
	j.perfMap.Hit(addr)
	if j.dump != nil {
		j.dump.Hit(addr)
	}
}

// dumpPeriod returns when, by CLOCK_MONOTONIC, a process must have begun its jitdump.
func (n *namer) dumpPeriod(j *jit, dump *machine.Object) object.Period {
	if n.monotonic && dump.Mapped != 0 {
		return object.Around(dump.Mapped)
	}
	var now unix.Timespec
	if unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) != nil {
		return object.Period{}
	}
	started := max(0, now.Nano()-int64(time.Since(j.home.Started)))
	return object.Period{From: object.Around(uint64(started)).From, To: object.Around(uint64(now.Nano())).To}
}

var errReused = errors.New("another process took its id before it was read")

// pickJIT adds notes for what a JIT's files now say of the addresses that were hit.
func (n *namer) pickJIT(j *jit, final bool) {
	reused := n.holder.Reused(j.pid, j.life)
	n.pickPerfMap(j, reused, final)
	if j.dumpFile != nil {
		n.pickDump(j, reused, final)
	}
	if reused && final && !j.named {
		n.gaps.add(j.home.PerfMap, errReused)
	}
}

func (n *namer) pickDump(j *jit, reused, final bool) {
	var source object.JITFile
	if !reused {
		source = j.dumpFile
	}
	path := j.dumpFile.Name()
	list, err := j.dump.Take(source, final)
	if err != nil {
		n.gaps.add(path, err)
	}
	if len(list) > 0 {
		n.notes = append(n.notes, j.note(perfdata.FromJITDump, path, list))
	}
}

func (n *namer) pickPerfMap(j *jit, reused, final bool) {
	var source object.JITFile
	oldSize := j.oldSize
	var now unix.Timespec
	if n.monotonic && unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) == nil {
		j.perfMap.Date(uint64(now.Nano()))
	}
	if file := j.home.OpenPerfMap(); file != nil {
		defer file.Close()
		if info, err := file.Stat(); err == nil && !reused {
			source = file
			oldSize = 0
			if info.ModTime().Before(n.started) {
				oldSize = uint64(info.Size())
			}
		}
	}
	list, err := j.perfMap.Take(source, final)
	if err != nil {
		n.gaps.add(j.home.PerfMap, err)
	}
	// Even an empty note tells report which file it may use.
	if len(list) > 0 || !j.announced || oldSize != j.oldSize {
		note := j.note(perfdata.FromPerfMap, j.home.PerfMap, list)
		note.Size = oldSize
		note.Modified = uint64(j.home.Started.UnixNano())
		n.notes = append(n.notes, note)
	}
	j.announced = true
	j.oldSize = oldSize
}

func (j *jit) note(source perfdata.SymbolSource, path string, list []perfdata.Symbol) perfdata.Symbols {
	j.named = j.named || len(list) > 0
	return perfdata.Symbols{Source: source, PID: j.pid, Inode: perfdata.Inode{Generation: j.life}, Path: path, List: list}
}
