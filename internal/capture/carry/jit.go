package carry

import (
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/perfdata"
)

// jit follows the files of a process whose generated code was hit.
type jit struct {
	pid       int32
	home      *mapped.Home
	perfMap   *object.JITPicker
	announced bool // the recording has a note of the perf map

	dump     *object.JITPicker // nil until the process has mapped a jitdump
	dumpFile *mapped.File      // nil if that could not be opened
}

func (n *namer) hitJIT(code *machine.Object, addr uint64) {
	j := n.jits[code.PID]
	if j == nil {
		j = &jit{pid: code.PID, home: n.holder.Home(code.PID), perfMap: object.NewJITPicker(perfdata.FromPerfMap)}
		n.jits[code.PID] = j
	}
	if dump := code.Dump(); dump != nil && j.dump == nil {
		j.dump = object.NewJITPicker(perfdata.FromJITDump)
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

// pickJIT adds notes for what a JIT's files now say of the addresses that were hit.
func (n *namer) pickJIT(j *jit, final bool) {
	n.pickPerfMap(j, final)
	if j.dumpFile == nil {
		return
	}
	path := j.dumpFile.Name()
	list, err := j.dump.Take(j.dumpFile, final)
	if err != nil {
		n.gaps.add(path, err)
	}
	if len(list) > 0 {
		n.notes = append(n.notes, perfdata.Symbols{Source: perfdata.FromJITDump, PID: j.pid, Path: path, List: list})
	}
}

func (n *namer) pickPerfMap(j *jit, final bool) {
	var source object.JITFile
	if file := j.home.OpenPerfMap(); file != nil {
		defer file.Close()
		source = file
	}
	list, err := j.perfMap.Take(source, final)
	if err != nil {
		n.gaps.add(j.home.PerfMap, err)
	}
	// Even an empty note tells report which file it may use.
	if len(list) > 0 || !j.announced {
		n.notes = append(n.notes, perfdata.Symbols{
			Source: perfdata.FromPerfMap, PID: j.pid, Path: j.home.PerfMap,
			Modified: uint64(j.home.Started.UnixNano()), List: list,
		})
	}
	j.announced = true
}
