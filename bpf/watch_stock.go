//go:build linux

package bpf

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"

	"github.com/sideband-perf/sideband/bpf/internal/capture"
	"github.com/sideband-perf/sideband/internal/symbol/bpfname"
	"github.com/sideband-perf/sideband/record"
)

// atStart stamps the records of what was there before the watcher.
func atStart() record.Stamp { return record.Stamp{PID: -1, TID: -1, CPU: -1} }

// takeStock delivers and names the programs that are loaded.
func (w *Watcher) takeStock() error {
	s := stock{report: w.ledger.report}
	for id, err := range capture.IDs() {
		if err != nil {
			return err
		}
		if id == w.ledger.firstID {
			continue
		}
		handle, err := capture.Open(id)
		if errors.Is(err, os.ErrNotExist) {
			continue // gone before the watch began
		}
		if err == nil && w.ledger.options.Record != nil {
			s.describe(handle, w.ledger.hook != nil && id == w.ledger.hook.ID)
		}
		w.mu.Lock()
		w.ledger.settle(id, handle, err, "", reasonClosed)
		w.mu.Unlock()
	}
	// Reading kallsyms takes longer than all the rest.
	if !s.hasStubs {
		return nil
	}
	kallsyms, err := os.Open("/proc/kallsyms")
	if err != nil {
		return fmt.Errorf("naming trampolines: %w", err)
	}
	defer kallsyms.Close()
	stubs, err := readStubs(kallsyms, uint64(os.Getpagesize()))
	for _, stub := range stubs {
		s.report(stub)
	}
	return err
}

// A stock makes the records that the kernel would have written, had someone listened.
type stock struct {
	report   func(record.Record)
	hasStubs bool // some program may be reached through a trampoline or a dispatcher

	typesID uint32 // programs that share their BTF have neighbouring ids
	types   *btf.Spec
}

func (s *stock) describe(handle capture.Handle, own bool) {
	p, err := handle.Read()
	if err != nil {
		return // the ledger meets the same error, and accounts for it
	}
	switch ebpf.ProgramType(p.Type) {
	case ebpf.Tracing, ebpf.LSM, ebpf.StructOps, ebpf.XDP:
		s.hasStubs = s.hasStubs || !own
	}
	for i, f := range p.Functions {
		tag := f.Tag
		if i == 0 {
			tag = p.Tag
		}
		name := bpfname.New(tag, s.functionName(p, i)).String()
		s.report(&record.Ksymbol{Stamp: atStart(), Addr: f.Addr, Len: uint32(len(f.Code)), Kind: record.KsymbolBPF, Name: name})
	}
	s.report(&record.BPFEvent{Stamp: atStart(), Kind: record.BPFLoad, ProgramID: p.ID, Tag: p.Tag})
}

func (s *stock) functionName(p record.BPFProgram, index int) string {
	if typeID := p.Functions[index].TypeID; typeID != 0 {
		if s.typesID != p.BTFID {
			s.typesID, s.types = p.BTFID, nil
			if data, err := capture.ReadBTF(p.BTFID); err == nil {
				s.types, _ = btf.LoadSpecFromReader(bytes.NewReader(data))
			}
		}
		if s.types != nil {
			if function, err := s.types.TypeByID(btf.TypeID(typeID)); err == nil {
				return function.TypeName()
			}
		}
	}
	if index > 0 {
		return "F" // what the kernel calls a subprogram without BTF
	}
	return p.Name
}

// readStubs returns the BPF code in kallsyms that is no program's: trampolines and dispatchers.
// The kernel gives no length for them. Each fits in a page, and ends where the next symbol begins.
func readStubs(kallsyms io.Reader, pageSize uint64) ([]*record.Ksymbol, error) {
	var symbols []*record.Ksymbol
	lines := bufio.NewScanner(kallsyms)
	for lines.Scan() {
		if !bytes.HasSuffix(lines.Bytes(), []byte("\t[bpf]")) {
			continue
		}
		fields := strings.Fields(lines.Text())
		if addr, err := strconv.ParseUint(fields[0], 16, 64); err == nil && addr != 0 && len(fields) == 4 {
			symbols = append(symbols, &record.Ksymbol{Stamp: atStart(), Addr: addr, Len: uint32(pageSize), Kind: record.KsymbolBPF, Name: fields[2]})
		}
	}
	slices.SortFunc(symbols, func(a, b *record.Ksymbol) int { return cmp.Compare(a.Addr, b.Addr) })
	for i := 1; i < len(symbols); i++ {
		symbols[i-1].Len = uint32(min(pageSize, symbols[i].Addr-symbols[i-1].Addr))
	}
	return slices.DeleteFunc(symbols, func(s *record.Ksymbol) bool {
		_, isFunction := bpfname.Parse(s.Name)
		return isFunction
	}), lines.Err()
}
