package python

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

//go:generate sh c/build.sh

//go:embed c/frames.o
var object []byte

var (
	errNotAMD64 = errors.New("only Pythons for amd64 are supported")
	// ErrNoPrivilege is why an ordinary user gets no Python frames from BPF.
	ErrNoPrivilege = errors.New("loading BPF programs takes root, or cap_bpf and cap_perfmon")
)

// Available returns why Python's frames cannot be read with BPF here, or nil if they can.
func Available() error { return available() }

var available = sync.OnceValue(func() error {
	if runtime.GOARCH != "amd64" {
		return errNotAMD64
	}
	defer sys.LiftMemoryLock()()
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: ebpf.PerfEvent, License: "Dual MIT/GPL",
		Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 1), asm.Return()},
	})
	if errors.Is(err, os.ErrPermission) {
		return ErrNoPrivilege
	}
	if err != nil {
		return fmt.Errorf("cannot load BPF programs: %w", err)
	}
	_ = program.Close() // It was never attached.
	if _, err := os.Stat("/sys/kernel/btf/vmlinux"); err != nil {
		return errors.New("the kernel has no BTF")
	}
	return nil
})

// Try loads the programs and closes them again. It is slower than Available, and more certain.
func Try() error {
	g, err := attachGate(nil)
	if err != nil {
		return err
	}
	p, err := loadPrograms(new(Setup), g)
	if err == nil {
		err = p.close()
	}
	return errors.Join(err, g.close())
}

// ringBytes holds the readings of a second at 1 kHz. The rings of samples fill far sooner, and start a round.
const ringBytes = 512 << 10

// The programs of frames.c.
const sampleProgram, waitProgram, probeProgram = "sideband_python", "sideband_py_wait", "sideband_py_probe"

// programs are the BPF programs, loaded and attached, and the rings that they write to.
type programs struct {
	collection *ebpf.Collection
	output     *perf.List
	layout     *record.Layout
	waits      io.Closer // nil unless waits are followed
	generation uint64
}

func loadPrograms(setup *Setup, g *gate) (_ *programs, err error) {
	p := new(programs)
	defer func() {
		if err != nil {
			err = errors.Join(err, p.close())
		}
	}()
	if err := p.load(setup.Waits); err != nil {
		return nil, err
	}
	if err := p.openRings(setup.Stamped); err != nil {
		return nil, err
	}
	if err := g.leadTo(p.collection.Programs[sampleProgram]); err != nil {
		return nil, err
	}
	if setup.Waits != nil {
		if p.waits, err = setup.Waits.Run(p.collection.Programs[waitProgramFor(setup.Waits)]); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func waitProgramFor(w Waits) string {
	if w.ProgramType() == ebpf.Kprobe {
		return probeProgram
	}
	return waitProgram
}

func (p *programs) load(waits Waits) error {
	defer sys.LiftMemoryLock()()
	spec, err := ebpf.LoadCollectionSpecFromReader(bytes.NewReader(object))
	if err != nil {
		return err
	}
	for _, name := range []string{waitProgram, probeProgram} {
		if waits == nil || name != waitProgramFor(waits) {
			delete(spec.Programs, name)
		}
	}
	if p.collection, err = ebpf.NewCollection(spec); err != nil {
		return fmt.Errorf("cannot load BPF programs: %w", err)
	}
	return nil
}

// openRings opens an event on every CPU, to which only the programs write. The kernel stamps
// its records with the same clock and thread ids as the samples.
func (p *programs) openRings(like record.Attr) (err error) {
	output := record.Spec{Name: "bpf-output", Attr: record.Attr{
		Type: record.PMUSoftware, Config: record.SoftwareBPFOutput, SamplePeriod: 1,
		SampleType: record.SampleTID | record.SampleTime | record.SampleRaw,
		Flags:      like.Flags & record.FlagUseClockID, ClockID: like.ClockID,
	}}
	if p.output, err = perf.Open(perf.Target{}, []record.Spec{output}, perf.Options{}); err != nil {
		return err
	}
	if err := p.output.Map(ringBytes / os.Getpagesize()); err != nil {
		return err
	}
	if p.layout, err = p.output.Layout(); err != nil {
		return err
	}
	for _, d := range p.output.Events()[0].Descriptors() {
		if err := p.collection.Maps["sideband_frames"].Put(uint32(d.CPU), uint32(d.FD)); err != nil {
			return err
		}
	}
	return p.output.Enable()
}

func (p *programs) follow(m image, where process) error {
	return p.collection.Maps["sideband_pythons"].Put(m, where)
}

// describeAgain makes every code object new to the programs.
func (p *programs) describeAgain() error {
	p.generation++
	return p.collection.Variables["generation"].Set(p.generation)
}

func (p *programs) close() (err error) {
	if p.waits != nil {
		err = p.waits.Close()
	}
	if p.collection != nil {
		p.collection.Close()
	}
	return errors.Join(err, p.output.Close())
}
