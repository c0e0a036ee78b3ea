//go:build linux

package capture

//go:generate go tool bpf2go -target bpfel -tags linux -no-global-types -output-stem hook hook hook.c

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/record"
)

// A Hook is an fentry program that copies every program from inside its load.
// It must not be used by two goroutines at once.
type Hook struct {
	ID uint32 // of the hook's own program

	link    link.Link
	objects *ebpf.Collection
	ring    *ringbuf.Reader
	chunk   ringbuf.Record
	partial map[uint32]*sections
}

// Attach starts the copying.
func Attach() (*Hook, error) {
	defer sys.LiftMemoryLock()()
	// A program without a target earns EINVAL from a kernel that allows its kind.
	// Asking so takes microseconds, and reading the kernel's BTF tens of milliseconds.
	if probe, err := loadEmpty(unix.BPF_PROG_TYPE_TRACING, unix.BPF_TRACE_FENTRY); err == nil {
		_ = probe.Close()
	} else if !errors.Is(err, unix.EINVAL) {
		return nil, fmt.Errorf("the kernel refuses fentry programs: %w", err)
	}
	h := &Hook{partial: map[uint32]*sections{}}
	if err := h.attach(); err != nil {
		_ = h.Close()
		return nil, err
	}
	return h, nil
}

func (h *Hook) attach() error {
	// Naming the kernel's types spares the loader from reading those of every module.
	cache := btf.NewCache()
	kernel, err := cache.Kernel()
	if err != nil {
		return fmt.Errorf("fentry needs the kernel's BTF: %w", err)
	}
	spec, err := loadHook()
	if err != nil {
		return err
	}
	used, unused := "sideband_on_load", "sideband_on_open"
	var target *btf.Func
	if kernel.TypeByName(spec.Programs[used].AttachTo, &target) != nil {
		used, unused = unused, used
	}
	delete(spec.Programs, unused)
	options := ebpf.CollectionOptions{Cache: cache, Programs: ebpf.ProgramOptions{KernelTypes: kernel}}
	if h.objects, err = ebpf.NewCollectionWithOptions(spec, options); err != nil {
		return fmt.Errorf("cannot load the fentry program: %w", err)
	}
	if h.ID, err = Handle(h.objects.Programs[used].FD()).ID(); err != nil {
		return err
	}
	if h.ring, err = ringbuf.NewReader(h.objects.Maps["ring"]); err != nil {
		return fmt.Errorf("cannot map the fentry program's ring: %w", err)
	}
	h.ring.SetDeadline(time.Unix(1, 0)) // never wait
	if h.link, err = link.AttachTracing(link.TracingOptions{Program: h.objects.Programs[used]}); err != nil {
		return fmt.Errorf("cannot attach the fentry program: %w", err)
	}
	return nil
}

// Drain hands over the programs that have been copied whole. btf is nil if the
// program has none, and may be if an earlier program brought the same.
func (h *Hook) Drain(found func(p record.BPFProgram, btf []byte)) {
	const headerSize = 8
	order := binary.NativeEndian
	for h.ring.ReadInto(&h.chunk) == nil {
		chunk := h.chunk.RawSample
		id, section, data := order.Uint32(chunk), order.Uint16(chunk[4:]), chunk[headerSize:][:order.Uint16(chunk[6:])]
		switch s := h.partial[id]; {
		case section == begin:
			h.begin(id)
		case s == nil:
		case section < summarySection:
			s[section] = append(s[section], data...)
		default:
			delete(h.partial, id)
			var head summary
			if _, err := binary.Decode(data, order, &head); err != nil {
				continue
			}
			if p, err := s.program(id, head); err == nil {
				found(p, s[types])
			}
		}
	}
}

// begin makes room for a program. One that met a full ring never ends, so those that began long ago are dropped.
func (h *Hook) begin(id uint32) {
	const window = 256
	maps.DeleteFunc(h.partial, func(other uint32, _ *sections) bool { return other+window < id })
	h.partial[id] = new(sections)
}

// Close detaches the hook.
func (h *Hook) Close() error {
	var errs []error
	if h.link != nil {
		errs = append(errs, h.link.Close())
	}
	if h.ring != nil {
		errs = append(errs, h.ring.Close())
	}
	if h.objects != nil {
		h.objects.Close()
	}
	return errors.Join(errs...)
}
