package names

import (
	"slices"
	"sync"

	"github.com/sideband-perf/sideband/internal/parallel"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/symbol/language"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/record"
)

// Detail says how much to find out about a location. Its object is always known.
type Detail struct {
	Symbols bool
	Inline  bool // with Symbols: the functions that were inlined there
	Lines   bool // with Symbols: places in the source
}

// Frame names the function that holds a location. Its line is that of the instruction.
func (n *Namer) Frame(l stack.Location, d Detail) stack.Frame {
	d.Inline = false
	f, found := n.frame(l, d)
	if len(found) > 0 {
		f.Source = stack.Source{File: found[0].File, Line: found[0].Line}
		f.FirstLine = found[len(found)-1].FirstLine
	}
	return f
}

// AppendFrames appends the frames of a location: the functions that were inlined there,
// innermost first, and then the function that holds them. Each has its own place in the
// source, which for all but the first is a call.
func (n *Namer) AppendFrames(frames []stack.Frame, l stack.Location, d Detail) []stack.Frame {
	if !d.Inline || l.Object == nil || l.Object.Kind == machine.Generated || l.Object.Kind == machine.Language {
		return append(frames, n.Frame(l, d))
	}
	holder, found := n.frame(l, d)
	for i, line := range found {
		f := holder
		if d.Lines {
			f.Source = stack.Source{File: line.File, Line: line.Line}
			f.FirstLine = line.FirstLine
		}
		if i == len(found)-1 {
			holder = f
		} else if line.Function != "" {
			f.Symbol, f.Kind = line.Function, stack.Inlined
			frames = append(frames, f)
		}
	}
	return append(frames, holder)
}

// frame names a location and, with lines or inlined functions, returns what [object.File.Frames] does.
func (n *Namer) frame(l stack.Location, d Detail) (stack.Frame, []object.Line) {
	f := stack.Frame{Object: stack.Unknown, Kind: l.Kind(), Mode: l.Mode, Address: l.Position}
	o := l.Object
	if o == nil {
		// A guest's code has no mappings here, but whose it is can be told.
		switch l.Mode {
		case record.ModeGuestKernel:
			f.Object = "[guest.kernel]"
		case record.ModeGuestUser:
			f.Object = "[guest.user]"
		}
		return f, nil
	}
	f.Object, f.Path, f.ObjectKind = o.Name, o.Path, o.Kind
	if o.Kind == machine.Language {
		lines := nameInLanguage(&f, l, d)
		return f, lines
	}
	f.Address += o.Base
	if o.Kind == machine.Generated {
		f.Symbol, f.Start = o.Name, o.Base
	}
	debugInfo := d.Lines || d.Inline
	var file *object.File
	var addr uint64
	switch {
	case !d.Symbols:
	case o.Kind == machine.Anonymous:
		if line := n.nameJIT(&f, l); debugInfo && line.Line != 0 {
			return f, []object.Line{line}
		}
	case o.Kind != machine.Generated:
		file, addr = n.nameInFile(&f, l, debugInfo)
	case debugInfo:
		file, addr = n.Place(l)
	}
	if file == nil || !debugInfo {
		return f, nil
	}
	return f, file.Frames(addr, d.Lines)
}

// inCall returns how far before a location its instruction is looked up: a return
// address may lie past the end of the function that made the call.
func inCall(l stack.Location) uint64 {
	if l.Return {
		return 1
	}
	return 0
}

// nameInFile fills in a frame's symbol. It returns the file to ask for debug information,
// if that is wanted and there is one, with the address in it.
func (n *Namer) nameInFile(f *stack.Frame, l stack.Location, debugInfo bool) (*object.File, uint64) {
	if c := n.carried(l.Object); c != nil && !n.given[l.Object.Kind] {
		addr := c.Address(l.Position)
		symbol, looked := c.Symbol(addr - inCall(l))
		if symbol.Name != "" {
			f.Symbol, f.Start, f.Address = symbol.Name, symbol.Start, addr
		}
		// Where the recorder found no symbol, a debug file may have been installed since.
		if looked && (isNamed(f) && !debugInfo || c.Original(n.keyOf(l.Object), debugInfo) == nil) {
			return nil, 0
		}
	}
	file, addr := n.Place(l)
	if !isNamed(f) {
		if symbol, ok := file.Symbol(addr); ok {
			f.Symbol, f.Start, f.Address = symbol.Name, symbol.Start, addr+inCall(l)
		}
	}
	return file, addr
}

func isNamed(f *stack.Frame) bool { return f.Symbol != "" && !object.IsPlaceholder(f.Symbol) }

// Place returns the file that holds a location, or nil, and the address to look up in it.
// Call it late: a pipe may describe a file after its samples.
func (n *Namer) Place(l stack.Location) (*object.File, uint64) {
	if l.Object == nil {
		return nil, l.Position
	}
	if l.Object.Kind == machine.Language {
		line, _ := language.Place(l.Position)
		return nil, l.Object.Base + uint64(line)
	}
	if file := n.jitCode(l); file != nil {
		return file, l.Position - inCall(l)
	}
	file := n.file(l.Object)
	if l.Object.Kind == machine.Generated {
		return file, l.Object.Base + l.Position - inCall(l)
	}
	return file, file.Address(l.Position) - inCall(l)
}

// InKernel returns the location of an address in the kernel, as that was last known.
func (n *Namer) InKernel(addr uint64) stack.Location {
	n.mu.RLock()
	defer n.mu.RUnlock()
	o, position := n.kernel.Find(addr)
	return stack.Location{Object: o, Position: position, Mode: record.ModeKernel}
}

// runLength is how many locations a core names at a time.
const runLength = 1024

// Name names locations, on all cores, for views that sum them. A runtime keeps changing whether it
// interprets, compiles or inlines a function, so all the frames of languages get one kind.
func (n *Namer) Name(locations []stack.Location, d Detail) *stack.Names {
	room := len(locations)
	if d.Inline {
		room += len(locations) / 2 // mostly enough for the inlined functions
	}
	out := &stack.Names{Locations: locations, Frames: make([]stack.Frame, len(locations), room), BuildIDs: map[*machine.Object]string{}}
	// An object's first location gives its warnings, which so come in the order of the recording.
	var scratch []stack.Frame
	for _, l := range locations {
		if _, seen := out.BuildIDs[l.Object]; l.Object != nil && (!seen || l.Object.Kind == machine.Anonymous) {
			out.BuildIDs[l.Object] = n.keyOf(l.Object).BuildID
			scratch = n.AppendFrames(scratch[:0], l, d)
		}
	}
	order := stack.ByPosition(locations)
	runs := make([]inlinedRun, (len(locations)+runLength-1)/runLength)
	n.warnings.sorted(func() {
		parallel.Ranges(len(locations), runLength, func(first, end int) {
			runs[first/runLength] = n.nameRun(out, order[first:end], d)
		})
	})
	addInlined(out, runs)
	return out
}

// An inlinedRun is the functions that were inlined at a run of locations.
type inlinedRun struct {
	frames []stack.Frame
	sites  []inlinedSite
}

type inlinedSite struct {
	id     stack.LocationID
	frames int
	call   stack.Source
}

// runScratch spares each run the garbage of growing its frames.
var runScratch = sync.Pool{New: func() any { return new([]stack.Frame) }}

func (n *Namer) nameRun(out *stack.Names, ids []stack.LocationID, d Detail) (run inlinedRun) {
	scratch := runScratch.Get().(*[]stack.Frame)
	defer runScratch.Put(scratch)
	run.frames = (*scratch)[:0]
	for _, i := range ids {
		start := len(run.frames)
		run.frames = n.AppendFrames(run.frames, out.Locations[i], d)
		last := len(run.frames) - 1
		out.Frames[i] = run.frames[last]
		if out.Frames[i].ObjectKind == machine.Language {
			out.Frames[i].Kind = stack.Interpreted
		}
		if start < last {
			run.sites = append(run.sites, inlinedSite{i, last - start, run.frames[last].Source})
			out.Frames[i].Source = run.frames[start].Source
		}
		run.frames = run.frames[:last]
	}
	*scratch, run.frames = run.frames, slices.Clone(run.frames)
	return run
}

func addInlined(out *stack.Names, runs []inlinedRun) {
	total := 0
	for _, run := range runs {
		total += len(run.frames)
	}
	if total == 0 {
		return
	}
	out.Frames = slices.Grow(out.Frames, total)[:len(out.Frames)+total]
	out.Bounds = make([]stack.LocationID, len(out.Locations)+1)
	out.Calls = map[stack.LocationID]stack.Source{}
	for _, run := range runs {
		for _, site := range run.sites {
			out.Bounds[site.id+1] = stack.LocationID(site.frames)
			if site.call != (stack.Source{}) {
				out.Calls[site.id] = site.call
			}
		}
	}
	out.Bounds[0] = stack.LocationID(len(out.Locations))
	for i := range out.Locations {
		out.Bounds[i+1] += out.Bounds[i]
	}
	for _, run := range runs {
		for _, site := range run.sites {
			copy(out.Frames[out.Bounds[site.id]:], run.frames[:site.frames])
			run.frames = run.frames[site.frames:]
		}
	}
}
