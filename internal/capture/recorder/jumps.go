package recorder

import (
	"bytes"
	"runtime"
	"slices"
	"time"

	"github.com/cilium/ebpf"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/record"
)

// tailCalls follows the direct tail calls of BPF programs on x86-64. The kernel patches a jump into one when
// its slot is filled, mostly after the program's code has been saved. Not every kernel reports
// such patches, so the code is read again.
type tailCalls struct {
	sites map[uint32][]tailCall // by program
	due   time.Time
}

// A tailCall is the instruction that the kernel patches.
type tailCall struct {
	offset int // in the code of all the program's functions
	addr   uint64
	code   [patchSize]byte // as last seen
}

const (
	patchSize = 5
	// fillPause is how long a loader gets to fill the slots before a new program is read again.
	fillPause = 20 * time.Millisecond
)

// findTailCalls returns each nop or jump that follows the dropping of a frame. It does not decode the
// code, so it may return other places too. Those never change.
func findTailCalls(p record.BPFProgram) (sites []tailCall) {
	const nop, popRAX, addToRSP = "\x0f\x1f\x44\x00\x00", 0x58, "\x48\x81\xc4"
	const addSize = len(addToRSP) + 4
	start := 0
	for _, f := range p.Functions {
		for i := addSize; i+patchSize <= len(f.Code); i++ {
			code := f.Code[i : i+patchSize]
			dropsFrame := f.Code[i-1] == popRAX || bytes.HasPrefix(f.Code[i-addSize:], []byte(addToRSP))
			if dropsFrame && (string(code) == nop || machine.IsJump(code)) {
				sites = append(sites, tailCall{start + i, f.Addr + uint64(i), [patchSize]byte(code)})
			}
		}
		start += len(f.Code)
	}
	return sites
}

// followTailCalls takes note of a program that has been saved. The caller holds the lock.
func (r *Recorder) followTailCalls(p record.BPFProgram) {
	if runtime.GOARCH != "amd64" || !r.samplesKernel() {
		return
	}
	sites := findTailCalls(p)
	if sites == nil {
		return
	}
	if r.tailCalls.sites == nil {
		r.tailCalls.sites = make(map[uint32][]tailCall)
	}
	r.tailCalls.sites[p.ID] = sites
	time.AfterFunc(fillPause, r.Wake)
}

// saveJumps writes a record for each tail call that has a new target. It takes at most a hundredth of the time.
func (r *Recorder) saveJumps() error {
	t := &r.tailCalls
	if len(t.sites) == 0 || time.Now().Before(t.due) {
		return nil
	}
	start := time.Now()
	defer func() { t.due = start.Add(min(100*time.Since(start), time.Minute)) }()
	for id, sites := range t.sites {
		code := currentCode(id)
		if len(code) < sites[len(sites)-1].offset+patchSize {
			delete(t.sites, id)
			continue
		}
		for i := range sites {
			if err := r.saveJump(&sites[i], code[sites[i].offset:][:patchSize]); err != nil {
				return err
			}
		}
	}
	return nil
}

// saveLastJumps is saveJumps at the end of a recording, due or not.
func (r *Recorder) saveLastJumps() error {
	r.tailCalls.due = time.Time{}
	return r.saveJumps()
}

func (r *Recorder) saveJump(site *tailCall, now []byte) error {
	if !machine.IsJump(now) || bytes.Equal(now, site.code[:]) {
		return nil
	}
	// The stamp comes after the symbols of both programs, and is no earlier than a reader may have got.
	stamp := record.Stamp{Event: r.metadataEvent(), Time: max(r.redescribing.floor, r.account.Last) + 1}
	poke := &record.TextPoke{Stamp: stamp, Addr: site.addr, Old: slices.Clone(site.code[:]), New: now}
	site.code = [patchSize]byte(now)
	return r.write(poke)
}

// currentCode returns the machine code of a program, or nil if it is gone.
func currentCode(id uint32) []byte {
	program, err := ebpf.NewProgramFromID(ebpf.ProgramID(id))
	if err != nil {
		return nil
	}
	defer program.Close()
	info, err := program.Info()
	if err != nil {
		return nil
	}
	code, _ := info.JitedInsns()
	return code
}
